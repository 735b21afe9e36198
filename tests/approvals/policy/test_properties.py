"""What must hold under any policy."""

from dataclasses import replace
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy.assessment import Context
from approvals.policy.document import Policy
from approvals.policy.entries import document_of, entries_of
from approvals.policy.evaluator import assess
from approvals.policy.facts import Call, Declaration
from approvals.policy.policy_file import dump_policy, load_policy
from approvals.policy.vocabulary import rank

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

REVERSIBILITIES = ["reversible", "partial", "irreversible"]
CAP = {"per": "tool", "total": 50, "within": "1d"}
shares = st.integers(0, 20).map(lambda n: Decimal(n) / 20)
costs = st.sampled_from(["0", "0.005", "0.01", "0.5", "1", "4", "9.99", "10", "60"]).map(Decimal)


def ordered(strategy, *names):
    values = st.lists(strategy, min_size=len(names), max_size=len(names)).map(sorted)
    return values.map(lambda found: dict(zip(names, found, strict=True)))


exemptions = st.builds(
    lambda limit, tier: [
        {"name": "e", "when": f"cost <= {limit}", "then": tier, "exempt": True, "cap": CAP}
    ],
    costs,
    st.sampled_from(["auto", "quick"]),
)
documents = st.fixed_dictionaries(
    {},
    optional={
        "thresholds": ordered(shares, "auto_below", "full_above"),
        "cost_bands": ordered(costs, "free_below", "low_below", "medium_below"),
        "levels": ordered(shares, "low_cost", "medium_cost"),
        "formula": st.fixed_dictionaries(
            {"kind": st.sampled_from(["max", "weighted"]), "doubt": shares, "cost_weight": shares}
        ),
        "autonomy": ordered(shares, "standard_auto_below", "autonomous_auto_below"),
        "low_confidence_below": shares,
        "rules": exemptions,
    },
)
facts = st.fixed_dictionaries(
    {
        "cost": costs,
        "reversibility": st.integers(0, 2),
        "people": st.sampled_from([0, 1, 5, 6]),
        "doubt": shares,
    }
)
contexts = st.builds(
    Context,
    autonomy=st.sampled_from([None, "supervised", "standard", "autonomous"]),
    has_run_alone=st.booleans(),
    clean_approvals=st.integers(0, 4),
    session_spend=costs,
)
# The session cap is about what has run before, and sends only the safest actions to review.
NO_SESSION_CAP = {"session_spend_cap": 10**6}


def tier(document, risk, context):
    declared = Declaration(
        cost=risk["cost"],
        reversibility=REVERSIBILITIES[risk["reversibility"]],
        impact=risk["people"],
        confidence=1 - risk["doubt"],
        tags=["payment", "schedule"],
    )
    call = Call("tool", {}, declared=declared)
    return rank(assess(Policy.model_validate(document), call, context).tier)


@seeded
@given(documents, facts, facts, contexts)
def test_more_risk_never_lowers_a_tier(document, risk, other, context):
    document |= NO_SESSION_CAP
    before = tier(document, risk, context)

    for fact in risk:
        assert tier(document, risk | {fact: max(risk[fact], other[fact])}, context) >= before


@seeded
@given(documents, facts, contexts, st.sampled_from(["quick", "full", "deny"]), costs)
def test_floors_never_lower_a_tier(document, risk, context, then, cap):
    document |= NO_SESSION_CAP
    before, rules = tier(document, risk, context), document.get("rules", [])

    def with_rule(when):
        rule = {"name": "floor", "when": when, "then": then}
        return tier(document | {"rules": [*rules, rule]}, risk, context)

    assert with_rule("true") == max(before, rank(then))
    assert with_rule("args.missing > 1") == max(before, rank("full"))
    for floor in (
        {"compliance": ["finance"]},
        {"compliance": ["healthcare", "gdpr"]},
        {"low_confidence_below": 1},
        {"session_spend_cap": cap},
    ):
        assert tier(document | floor, risk, context) >= before


@seeded
@given(documents, facts, contexts)
def test_trust_never_reaches_into_a_full_review(document, risk, context):
    document |= NO_SESSION_CAP
    without = tier(document, risk, replace(context, autonomy=None))

    allowed = {rank("auto"), without} if without == rank("quick") else {without}
    assert tier(document, risk, context) in allowed


awkward = st.sampled_from(["yes", "No", "tRue", "null", "1.0", "010", "1:30", "2026-01-01", "a: b"])
texts = awkward | st.text(max_size=6) | st.text("a \n\x85\u2028#'\"", max_size=6)
names = (awkward | st.text("aé名. #:", min_size=1, max_size=5)).filter(str.strip)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
dollars = st.decimals(0, 10**12 - 1, places=6)
rows = st.fixed_dictionaries(
    {
        "confirm_from": dollars,
        "review": st.builds(lambda n: {"expire_after": f"{n}s"}, st.integers(1, 10**6)),
        "tools": st.dictionaries(
            names,
            st.fixed_dictionaries(
                {}, optional={"cost": dollars, "tags": st.lists(names, max_size=2)}
            ),
            max_size=2,
        ),
        "agents": st.dictionaries(
            names,
            st.fixed_dictionaries(
                {"answers": st.dictionaries(names, json_values, max_size=2)},
                optional={"breakpoint": st.sampled_from([{}, {"reject": {}}])},
            ),
            max_size=2,
        ),
    }
)


@seeded
@given(documents, rows)
def test_a_policy_comes_back_whole_from_its_file_and_from_its_entries(document, more):
    policy = Policy.model_validate(document | more)

    assert load_policy(dump_policy(policy).encode()) == policy
    assert Policy.model_validate(document_of(entries_of(policy))) == policy
