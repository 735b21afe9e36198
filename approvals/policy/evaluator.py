"""Give a call its tier: score, then trust, then exemptions and grants, then floors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from approvals.policy.assessment import Approvers, Assessment, Basis, Context, CriterionLevels
from approvals.policy.cel.evaluation import Doubt, TurnsOnCase, Variables, matches, may_match
from approvals.policy.cel.syntax import ExpressionError, reads
from approvals.policy.compliance_packs import pack_matches
from approvals.policy.currencies import converted
from approvals.policy.demands import most_per_group
from approvals.policy.document import Policy
from approvals.policy.exemptions import Exemption, matching_exemptions
from approvals.policy.facts import Call, Declaration, Facts, call_variables, resolve_facts
from approvals.policy.rows import Rule
from approvals.policy.scoring import ONE, levels_of, score_of, score_reasons, tier_of
from approvals.policy.trust import trusted
from approvals.policy.vocabulary import Tier, highest, rank
from approvals.values.schemas import schema_errors
from approvals.values.text import one_line

_TOOL_CHANGED = "Its server has changed this tool, and no admin has seen the difference"
_BEYOND_TRUST = "It states no cost, so trust covers no larger number than has been approved"


@dataclass(frozen=True)
class Floor:
    tier: Tier
    reason: str
    rule: Rule | None = None
    independent: bool = False


def rule_floors(policy: Policy, call: Call, variables: Variables) -> Iterator[Floor]:
    is_vouched_for = policy.vouches_for(call)
    for rule in (rule for rule in policy.rules if not rule.exempt):
        if floor := _floor_of(rule, variables):
            yield floor
        elif not is_vouched_for and _spares_the_named_agent(rule, variables):
            yield _near_match(rule, "the policy does not list the caller's account for this agent")


def _floor_of(rule: Rule, variables: Variables) -> Floor | None:
    matched = Floor(rule.then, _demand(rule), rule)
    try:
        return matched if matches(rule.when, variables) else None
    except ExpressionError as error:
        with suppress(ExpressionError):
            if matches(rule.when, variables, Doubt.NONE):
                return matched
        if not isinstance(error, TurnsOnCase):
            # It might have matched, so its approvers are asked for as well.
            return Floor("full", f"The rule “{rule.name}” could not be checked: {error}", rule)
        return matched if _turns_on_the_person(rule, variables) else _near_match(rule, str(error))


def _turns_on_the_person(rule: Rule, variables: Variables) -> bool:
    """A person is the same person in capitals."""
    try:
        return matches(rule.when, variables, Doubt.PERSON)
    except ExpressionError as error:
        return isinstance(error, TurnsOnCase)


def _spares_the_named_agent(rule: Rule, variables: Variables) -> bool:
    """As `agent != "billing"` does."""
    return reads(rule.when, "agent") and may_match(rule.when, {**variables, "agent": ""})


def _near_match(rule: Rule, why: str) -> Floor:
    tier: Tier = "full" if rule.then == "deny" else rule.then
    verb = "forbid" if rule.then == "deny" else "hold"
    return Floor(tier, f"The rule “{rule.name}” may {verb} it: {why}", rule)


def _is_open(rule: Rule, variables: Variables) -> bool:
    try:
        matches(rule.when, variables, Doubt.NONE)
    except ExpressionError:
        return True
    return False


def schema_floors(policy: Policy, call: Call) -> Iterator[Floor]:
    """A hosted tool checks its own arguments."""
    schema = policy.args_schema(call, as_named=False) if call.is_outside else None
    errors = schema_errors(schema, call.args, "args") if schema else {}
    for place, problem in list(errors.items())[:3]:
        cause = f"{one_line(place, 80)}: {problem.rstrip('.')}"
        yield Floor("full", f"It does not fit the tool's schema at {cause}")


def fact_floors(policy: Policy, facts: Facts) -> Iterator[Floor]:
    for pack in dict.fromkeys(policy.compliance):
        for tier, reason in pack_matches(pack, facts):
            yield Floor(tier, reason, independent=True)
    if facts.confidence < policy.low_confidence_below and "confidence" in facts.assumed:
        least = int(policy.low_confidence_below * 100)
        yield Floor("quick", f"The policy asks for {least}% confidence, and none is stated")
    elif facts.confidence < policy.low_confidence_below:
        sure = int(facts.confidence * 100)
        yield Floor("quick", f"Low confidence: the agent is only {sure}% sure and needs guidance")


def _demand(rule: Rule) -> str:
    if rule.then == "deny":
        return f"The rule “{rule.name}” forbids it"
    demand = f"The rule “{rule.name}” asks for a {rule.then} review"
    if rule.approvals > 1 or rule.group:
        demand += f" by {Approvers(rule.approvals, rule.group)}"
    return demand


@dataclass(frozen=True)
class Reading:
    """All that follows from the call alone. It tells the caller which caps to look up."""

    policy: Policy
    call: Call
    facts: Facts
    levels: CriterionLevels
    score: Decimal
    exemptions: tuple[Exemption, ...]
    floors: tuple[Floor, ...]
    unknown_facts: dict[str, str]
    variables: dict[str, Any]
    unscored_args: dict[str, Any]  # all but those that state the confidence or the impact

    @property
    def tier_by_score(self) -> Tier:
        return tier_of(self.policy, self.score, self.levels)

    def cap_keys(self, tier: Tier = "auto") -> tuple[str, ...]:
        """Of every cap that counts the call, when it runs alone or is spared a full review."""
        counting = (e for e in self.exemptions if e.cap_key and rank(e.rule.then) >= rank(tier))
        return tuple(e.cap_key for e in counting) if self.facts.cost else ()

    @property
    def needs_opinion(self) -> tuple[str, ...]:
        if "second_opinion" in self.variables:
            return ()
        return tuple(r.name for r in self.policy.opinion_rules if _is_open(r, self.variables))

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
    reading = _read(policy, call)
    if policy.vouches_for(call) or not policy.own_entry(call.agent, call.tool):
        return reading
    # The caller is not listed for this agent, so the agent's own entry can only raise the tier.
    named = _read(policy, replace(call, account=""))
    floors = [*reading.floors, *named.floors]
    if named.tier_by_score != "auto" and named.score > reading.score:
        floors.append(Floor(named.tier_by_score, f"As a tool of {call.agent} it would be reviewed"))
    if policy.declaration_for(call) is None:
        why = f"The facts of {call.agent}.{call.tool} hold only for the accounts listed for it"
        floors.append(Floor("full", why))
    return replace(reading, floors=tuple(dict.fromkeys(floors)))


def _read(policy: Policy, call: Call) -> Reading:
    declared = policy.declaration_for(call)
    declaration = declared or Declaration()
    facts, unknown = resolve_facts(declaration, call, policy.levels.limited_up_to)
    facts, unconverted = converted(policy, declaration, call, facts)
    levels = levels_of(policy, facts)
    score = ONE if unknown or unconverted else score_of(policy, levels)
    variables = call_variables(call, facts.tags) | {"score": Fraction(score)}
    if not unconverted and "cost" not in unknown:
        variables["cost"] = Fraction(facts.cost)
    estimates = {"learned_risk": call.learned_risk, "second_opinion": call.second_opinion}
    variables |= {name: value for name, value in estimates.items() if value is not None}

    floors = [Floor("full", cause) for cause in (*unknown.values(), unconverted) if cause]
    if declared is None:
        floors.append(Floor("full", "Unknown tool: nobody has said how risky it is"))
    floors += schema_floors(policy, call)
    floors += [*rule_floors(policy, call, variables), *fact_floors(policy, facts)]
    exemptions = tuple(matching_exemptions(policy, call, variables))
    scored = (declaration.confidence, declaration.impact)
    unscored = {name: value for name, value in call.args.items() if f"args.{name}" not in scored}
    return Reading(
        policy, call, facts, levels, score, exemptions, tuple(floors), unknown, variables, unscored
    )


def conclude(reading: Reading, context: Context) -> Assessment:
    policy, facts = reading.policy, reading.facts
    lowered = _lower(reading, context)
    floors = [*reading.floors, *[Floor("quick", _TOOL_CHANGED)] * context.tool_changed]
    if lowered.tier == "auto" and not lowered.exemption:
        # Even if a floor already asks for a quick review, since the cap asks for a full one.
        floors += _session_floors(reading, context)
    if (floors or lowered.tier != "auto") and (granted := _granted(reading, context)):
        lowered, floors = granted, []
    floors.sort(key=lambda floor: -rank(floor.tier))

    tier = highest(lowered.tier, *(floor.tier for floor in floors))
    overruled = tier != lowered.tier
    # Under a quick floor an exemption can still spare a full review, so its cap is charged.
    spared = rank(tier) < rank(reading.tier_by_score)
    exemption = lowered.exemption if spared or not overruled else None
    cap_keys = reading.cap_keys(tier) if exemption or tier == "auto" else ()
    if exemption and exemption.cap_key and facts.cost:
        cap_keys = tuple(dict.fromkeys((exemption.cap_key, *cap_keys)))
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
        confirm=bool(facts.amount) and (not facts.rate or facts.cost >= policy.confirm_from),
        wants_guidance=facts.confidence < policy.low_confidence_below,
        floored=bool(floors),
        cap_keys=cap_keys,
        unknown_facts=reading.unknown_facts,
        needs_opinion=reading.needs_opinion,
    )


def _lower(reading: Reading, context: Context) -> _Lowered:
    policy, facts = reading.policy, reading.facts
    so_far = _Lowered(reading.tier_by_score, "score")
    if context.tool_changed:
        return so_far
    if so_far.tier == "quick" and (why := trusted(policy, facts, reading.levels, context)):
        so_far = _Lowered("auto", why[0], (why[1],))
        if facts.amount is None and not context.has_approved_numbers:
            so_far = _Lowered("quick", "score", (_BEYOND_TRUST,))
    missed: list[str] = []
    for exemption in reading.exemptions:
        if rank(exemption.rule.then) > rank(so_far.tier):
            break
        if exemption.rule.name.casefold() in context.suspended:
            missed.append(f"The exemption “{exemption.rule.name}” is suspended")
            continue
        applies, reason = exemption.verdict(
            policy, reading.call.agent, facts.cost, context.cap_spend
        )
        if applies:
            return _Lowered(exemption.rule.then, "exemption", (*missed, reason), exemption)
        missed.append(reason)
    return replace(so_far, reasons=(*so_far.reasons, *missed))


def _session_floors(reading: Reading, context: Context) -> list[Floor]:
    policy, facts, call = reading.policy, reading.facts, reading.call
    if not facts.cost:
        return []
    if context.session_spend is None:
        return [Floor("full", "This session has spent in a currency that now has no rate")]
    if (spend := context.session_spend + facts.cost) <= policy.session_spend_cap:
        return []
    # Agents elsewhere can share a session, and another team's spending is not to be shown.
    is_shared = call.is_outside and policy.closed_to_team_of(call.agent)
    total = "" if is_shared else f"to {policy.money(spend)}, "
    reason = (
        f"It would take this session's unapproved spend {total}"
        f"past the cap of {policy.money(policy.session_spend_cap)}"
    )
    return [Floor("full", reason)]


def is_grantable(reading: Reading, context: Context) -> bool:
    """A grant stands in for the review that the score asks for. It passes no floor and no cap."""
    alone = (exemption for exemption in reading.exemptions if exemption.rule.then == "auto")
    is_capped = any(e.is_over_its_cap(reading.facts.cost, context.cap_spend) for e in alone)
    return not (reading.floors or is_capped or context.tool_changed)


def _granted(reading: Reading, context: Context) -> _Lowered | None:
    grant, cost = context.grant, reading.facts.cost
    if grant is None or cost > grant.left or not is_grantable(reading, context):
        return None
    left = f", with {reading.policy.money(grant.left - cost)} left after this" if cost else ""
    return _Lowered("auto", "grant", (f"{grant.given_by} has let such calls run alone{left}",))


def _approvers(rules: list[Rule]) -> tuple[Approvers, ...]:
    demands = [Approvers(rule.approvals, rule.group) for rule in rules]
    return most_per_group([demand for demand in demands if demand != Approvers(1)])


def with_graphs_request(assessment: Assessment, policy: Policy, call: Call) -> Assessment:
    """For a call that the graph itself asked a person about."""
    if policy.agent(call.agent).policy_decides:
        return assessment
    return assessment.reviewed("The agent's own code asks for this")
