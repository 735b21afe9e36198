"""Give a call its tier: score, then trust, then exemptions, then floors."""

from dataclasses import dataclass, replace
from decimal import Decimal

from approvals.policy.assessment import Approvers, Assessment, Basis, Context, CriterionLevels
from approvals.policy.document import Policy, Rule
from approvals.policy.exemptions import Exemption, matching_exemptions
from approvals.policy.facts import Call, Declaration, Facts, call_variables, resolve_facts
from approvals.policy.floors import Floor, fact_floors, rule_floors
from approvals.policy.scoring import ONE, levels_of, score_of, score_reasons, tier_of
from approvals.policy.trust import trusted
from approvals.policy.vocabulary import Tier, highest, rank
from approvals.values.text import dollars


@dataclass(frozen=True)
class Reading:
    """All that follows from the call alone. It tells the caller which caps to look up."""

    policy: Policy
    facts: Facts
    levels: CriterionLevels
    score: Decimal
    exemptions: tuple[Exemption, ...]
    floors: tuple[Floor, ...]
    unknown_facts: dict[str, str]

    @property
    def denial(self) -> str | None:
        return next((floor.reason for floor in self.floors if floor.tier == "deny"), None)


@dataclass(frozen=True)
class _Lowered:
    tier: Tier
    basis: Basis
    reasons: tuple[str, ...] = ()
    exemption: Exemption | None = None


def assess(policy: Policy, call: Call, context: Context | None = None) -> Assessment:
    return conclude(read(policy, call), context or Context())


def read(policy: Policy, call: Call) -> Reading:
    declaration = policy.declaration_for(call)
    facts, errors = resolve_facts(declaration or Declaration(), call, policy.levels.limited_up_to)
    levels = levels_of(policy, facts)
    score = ONE if errors else score_of(policy, levels)
    variables = call_variables(call, facts.tags) | {"score": float(score)}
    if all(error.fact != "cost" for error in errors):
        variables["cost"] = float(facts.cost)
    if call.learned_risk is not None:
        variables["learned_risk"] = call.learned_risk

    floors = [Floor("full", str(error)) for error in errors]
    if declaration is None:
        floors.append(Floor("full", "Unknown tool: nobody has said how risky it is"))
    floors += [*rule_floors(policy, variables), *fact_floors(policy, facts)]
    exemptions = tuple(matching_exemptions(policy, variables))
    unknown_facts = {error.fact: str(error) for error in errors}
    return Reading(policy, facts, levels, score, exemptions, tuple(floors), unknown_facts)


def conclude(reading: Reading, context: Context) -> Assessment:
    policy, facts = reading.policy, reading.facts
    lowered = _lower(reading, context)
    floors = list(reading.floors)
    spend = context.session_spend + facts.cost
    unreviewed = lowered.tier == "auto" and not lowered.exemption
    if unreviewed and facts.cost and spend > policy.session_spend_cap:
        # Also under a quick floor: otherwise more doubt would mean a lighter review.
        reason = (
            f"It would take this session's unapproved spend to {dollars(spend)}, "
            f"past the cap of {dollars(policy.session_spend_cap)}"
        )
        floors.append(Floor("full", reason))
    floors.sort(key=lambda floor: -rank(floor.tier))
    tier = highest(lowered.tier, *(floor.tier for floor in floors))

    overruled = tier != lowered.tier
    # Under a quick floor an exemption can still spare a full review, so its cap is charged.
    spared = rank(tier) < rank(tier_of(policy, reading.score, reading.levels))
    exemption = lowered.exemption if spared or not overruled else None
    rules = [floor.rule for floor in floors if floor.rule] + ([exemption.rule] if exemption else [])
    reasons = [floor.reason for floor in floors]
    if exemption or not overruled or lowered.basis == "score":
        reasons += lowered.reasons
    if tier != "deny":
        reasons += score_reasons(facts, reading.levels)
    return Assessment(
        tier=tier,
        score=reading.score,
        reasons=tuple(reasons),
        basis="floor" if overruled else lowered.basis,
        facts=facts,
        levels=reading.levels,
        context=context,
        rules=tuple(rule.name for rule in rules),
        approvers=_approvers(rules),
        independent=any(f.independent for f in floors) or any(r.independent for r in rules),
        confirm=facts.cost > 0 and facts.cost >= policy.confirm_from,
        wants_guidance=facts.confidence < policy.low_confidence_below,
        floored=bool(floors),
        cap_key=exemption.cap_key if exemption else "",
        unknown_facts=reading.unknown_facts,
    )


def stricter(first: Assessment, second: Assessment) -> Assessment:
    """The higher tier, with the demands of both."""
    lead, other = sorted((first, second), key=lambda assessment: -rank(assessment.tier))
    return replace(
        lead,
        reasons=tuple(dict.fromkeys(lead.reasons + other.reasons)),
        rules=tuple(dict.fromkeys(lead.rules + other.rules)),
        approvers=_most_per_group([*lead.approvers, *other.approvers]),
        independent=lead.independent or other.independent,
        confirm=lead.confirm or other.confirm,
        floored=lead.floored or other.floored,
    )


def _lower(reading: Reading, context: Context) -> _Lowered:
    tier = tier_of(reading.policy, reading.score, reading.levels)
    so_far = _Lowered(tier, "score")
    if tier == "quick" and (why := trusted(reading.policy, reading.facts, reading.levels, context)):
        so_far = _Lowered("auto", why[0], (why[1],))
    missed: list[str] = []
    for exemption in reading.exemptions:
        if rank(exemption.rule.then) > rank(so_far.tier):
            break
        applies, reason = exemption.verdict(reading.facts.cost, context.cap_spend)
        if applies:
            return _Lowered(exemption.rule.then, "exemption", (*missed, reason), exemption)
        missed.append(reason)
    return replace(so_far, reasons=(*so_far.reasons, *missed))


def _approvers(rules: list[Rule]) -> tuple[Approvers, ...]:
    demands = [Approvers(rule.approvals, rule.group) for rule in rules]
    return _most_per_group([demand for demand in demands if demand != Approvers(1)])


def _most_per_group(demands: list[Approvers]) -> tuple[Approvers, ...]:
    by_count = sorted(demands, key=lambda demand: demand.count)
    return tuple({(demand.group or "").casefold(): demand for demand in by_count}.values())
