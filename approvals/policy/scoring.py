"""From facts to a score and the tier that the score alone would give."""

from decimal import ROUND_HALF_UP, Decimal

from approvals.policy.assessment import CriterionLevels
from approvals.policy.document import Policy
from approvals.policy.facts import Facts
from approvals.policy.vocabulary import Tier

ZERO, ONE = Decimal(0), Decimal(1)


def levels_of(policy: Policy, facts: Facts) -> CriterionLevels:
    bands, levels = policy.cost_bands, policy.levels
    cost_levels = (
        (bands.free_below, ZERO),
        (bands.low_below, levels.low_cost),
        (bands.medium_below, levels.medium_cost),
    )
    cost = next((level for below, level in cost_levels if facts.cost < below), ONE)
    return CriterionLevels(
        cost=cost if facts.cost else ZERO,
        reversibility={"reversible": ZERO, "partial": levels.partial}.get(facts.reversibility, ONE),
        impact={"internal": ZERO, "limited": levels.limited}.get(facts.impact, ONE),
        doubt=ONE - facts.confidence,
    )


def score_of(policy: Policy, levels: CriterionLevels) -> Decimal:
    formula = policy.formula
    if formula.kind == "max":
        total = _worst(levels) + formula.doubt * levels.doubt
    else:
        total = (
            formula.cost_weight * levels.cost
            + formula.reversibility_weight * levels.reversibility
            + formula.impact_weight * levels.impact
            + formula.doubt_weight * levels.doubt
        )
    return min(ONE, total).quantize(Decimal("0.01"), ROUND_HALF_UP)


def tier_of(policy: Policy, score: Decimal, levels: CriterionLevels) -> Tier:
    if score > policy.thresholds.full_above:
        return "full"
    if policy.formula.kind == "weighted" and _worst(levels) == ONE:
        return "full"
    return "auto" if score < policy.thresholds.auto_below else "quick"


def describe_facts(facts: Facts) -> dict[str, str]:
    """Each criterion in a supervisor's words."""
    reach = {
        "internal": "Affects nobody outside",
        "limited": "Affects a few people",
        "broad": "Affects many people",
    }[facts.impact]
    if facts.people:
        reach = "Affects 1 person" if facts.people == 1 else f"Affects {facts.people} people"
    words = {
        "cost": f"Costs {facts.shown_cost}" if facts.amount else "Costs nothing",
        "reversibility": {
            "reversible": "Can be undone",
            "partial": "Can be only partly undone",
            "irreversible": "Cannot be undone",
        }[facts.reversibility],
        "impact": reach,
        "doubt": f"The agent is {int(facts.confidence * 100)}% sure",
    }
    for fact in facts.assumed:
        if fact in ("cost", "confidence"):
            words["doubt" if fact == "confidence" else fact] = "Not stated"
        else:
            words[fact] += " (assumed)"
    return words


def score_reasons(facts: Facts, levels: CriterionLevels) -> list[str]:
    """The criteria that add to the score, the heaviest first."""
    words = describe_facts(facts)
    criteria = [name for name in ("cost", "reversibility", "impact") if getattr(levels, name)]
    criteria.sort(key=lambda name: -getattr(levels, name))
    if not facts.rate:  # so the levels know nothing of its cost
        criteria.insert(0, "cost")
    lead = "States no cost" if "cost" in facts.assumed else "Costs next to nothing"
    return [words[name] for name in criteria] or [
        f"{lead}, can be undone and affects nobody outside"
    ]


def _worst(levels: CriterionLevels) -> Decimal:
    return max(levels.cost, levels.reversibility, levels.impact)
