from decimal import Decimal

import pytest

from approvals.policy.assessment import Assessment, Context
from approvals.policy.confidence import infer_confidence
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call, Declaration
from approvals.policy.policy_file import load_policy

WEIGHTED = "formula: {kind: weighted}"


def assessed(policy="{}", args=None, context=None, **facts):
    facts = {"reversibility": "reversible", "impact": "internal", "confidence": 1} | facts
    call = Call("tool", args or {}, declared=Declaration(**facts))
    return assess(load_policy(policy), call, context)


@pytest.mark.parametrize(
    ("cost", "reversibility", "impact", "confidence", "score", "tier"),
    [
        (0, "reversible", "internal", 0.95, "0.03", "auto"),
        (0, "reversible", "internal", 0.70, "0.15", "auto"),
        (0, "reversible", "internal", 0.55, "0.23", "quick"),
        (0.50, "reversible", "internal", 0.90, "0.35", "quick"),
        (2.50, "reversible", "internal", 0.85, "0.68", "quick"),
        (0, "partial", "limited", 0.80, "0.60", "quick"),
        (0, "partial", "limited", 0.60, "0.70", "quick"),
        (0, "partial", "broad", 0.75, "1.00", "full"),
        (25, "irreversible", "limited", 0.95, "1.00", "full"),
    ],
)
def test_the_default_scores_and_tiers(cost, reversibility, impact, confidence, score, tier):
    found = assessed(cost=cost, reversibility=reversibility, impact=impact, confidence=confidence)

    assert (str(found.score), found.tier) == (score, tier)
    assert found.confirm == (cost == 25)
    assert found.wants_guidance == (confidence == 0.55)


@pytest.mark.parametrize(
    ("cost", "score"),
    [(0.009, "0"), (0.01, "0.3"), (0.999, "0.3"), (1, "0.6"), (9.99, "0.6"), (10, "1")],
)
def test_a_cost_band_includes_its_lower_edge(cost, score):
    assert assessed(cost=cost).score == Decimal(score)


@pytest.mark.parametrize(
    ("people", "impact"), [(0, "internal"), (1, "limited"), (5, "limited"), (6, "broad")]
)
def test_a_head_count_gives_the_impact(people, impact):
    found = assessed(args={"to": ["someone"] * people}, impact="size(args.to)")

    assert found.facts.impact == impact


def test_the_weighted_sum_separates_what_the_maximum_ties():
    one, both = {"reversibility": "partial"}, {"reversibility": "partial", "impact": "limited"}

    assert assessed(**one).score == assessed(**both).score
    assert [str(assessed(WEIGHTED, **facts).score) for facts in (one, both)] == ["0.15", "0.27"]


def test_a_level_of_one_is_a_full_review_in_the_weighted_sum_too():
    found = assessed(WEIGHTED, reversibility="irreversible", context=Context("autonomous", True))

    assert (str(found.score), found.tier) == ("0.30", "full")


@pytest.mark.parametrize(
    ("fact", "value", "cause"),
    [
        ("cost", -1, "A cost cannot be negative"),
        ("cost", float("inf"), "not a finite number"),
        ("cost", "lots", "'lots' is not a number"),
        ("cost", True, "'True' is not a number"),
        ("confidence", 1.2, "between 0 and 1"),
        ("impact", 1.5, "whole number"),
    ],
)
def test_a_fact_that_makes_no_sense_means_a_full_review(fact, value, cause):
    lenient = "rules: [{name: all, when: 'true', then: auto, exempt: true}]"
    found = assessed(lenient, args={"x": value}, **{fact: "args.x"})

    assert found.tier == "full"
    assert cause in found.reasons[0]


def test_an_unknown_tool_gets_a_full_review_whatever_the_thresholds():
    found = assess(load_policy("thresholds: {auto_below: 1, full_above: 1}"), Call("new", {}))

    assert found.tier == "full"
    assert found.reasons[0].startswith("Unknown tool")


def test_an_entry_for_one_agents_tool_overrides_the_general_one_and_the_code():
    policy = load_policy("tools: {send: {cost: 2, impact: internal}, shop.send: {cost: 20}}")
    declared = Declaration(cost=0, reversibility="partial")

    shop, other = (assess(policy, Call("send", {}, a, declared=declared)) for a in ("shop", "x"))

    assert (shop.facts.cost, other.facts.cost) == (20, 2)
    assert (shop.facts.impact, shop.facts.reversibility) == ("internal", "partial")


@pytest.mark.parametrize(
    ("pack", "tag", "tier"),
    [
        *(("finance", t, "full") for t in ("payment", "card_data", "ledger_change")),
        ("finance", "account_change", "full"),
        ("finance", "financial_report", "quick"),
        *(("healthcare", t, "full") for t in ("patient_data", "patient_contact", "prescription")),
        ("healthcare", "medical_record", "full"),
        ("healthcare", "schedule", "quick"),
        *(("gdpr", t, "full") for t in ("personal_data", "cross_border", " Erasure ")),
        ("gdpr", "payment", "auto"),
    ],
)
def test_a_pack_matches_on_tags(pack, tag, tier):
    found = assessed(f"compliance: [{pack}]", tags=[tag])

    assert (found.tier, found.independent) == (tier, tier != "auto")


def test_an_exemption_that_spares_a_full_review_is_named_and_charged_under_a_quick_floor():
    policy = """rules: [{name: small, when: cost < 50, then: auto, exempt: true,
                         cap: {per: tool, total: 100, within: 1d}}]"""

    found = assessed(policy, cost=20, confidence=0.5)

    assert found.tier == "quick"
    assert found.cap_keys
    assert found.reasons[1].startswith("Exempt under “small”")


def test_an_assessment_survives_being_stored():
    found = assessed(cost=25.5, impact=3, tags=["payment"], context=Context("standard", True, 2))

    assert Assessment.from_json(found.to_json()) == found


@pytest.mark.parametrize(
    ("evidence", "confidence"),
    [
        ((0, False, "low"), 0),
        ((1, True, "medium"), 0.5),
        ((2, True, "high"), 0.8),
        ((9, True, " High"), 1),
        ((3, False, "high"), 0.5),
    ],
)
def test_confidence_is_inferred_from_sources(evidence, confidence):
    assert infer_confidence(*evidence) == confidence
