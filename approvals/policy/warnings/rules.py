"""Rules, facts and thresholds that do not do what they seem to."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from approvals.policy.cel.checking import can_hold, mistakes
from approvals.policy.cel.evaluation import may_match
from approvals.policy.cel.shapes import Shape
from approvals.policy.cel.syntax import arguments_read, parse, texts_compared_with
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.rows import Rule
from approvals.policy.validation import KnownTool, Problem
from approvals.policy.warnings.site import Site
from approvals.values.changes import Path
from approvals.values.text import period

_APPLIES_MEANWHILE = "The rule goes on letting actions run alone meanwhile."
_WAITS_MEANWHILE = "If the rule has been in use, it is suspended until an admin resumes it."


def warnings_on_rules(policy: Policy, site: Site, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    yield from _mistakes_in_facts(policy, tools)
    yield from _mistakes_in_rules(policy, tools)
    yield from _dropped_tags(policy, site.tools)
    yield from _idle_exemptions(policy, site.tools)
    yield from _idle_caps(policy, tools)
    yield from _overlapping_caps(policy, tools)
    yield from _lines_that_trust_passes(policy, site.in_force)
    yield from _changed_currency(policy, site.in_force)
    yield from _unfounded_opinion_rules(policy, site, tools)


def _idle_exemptions(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        named = texts_compared_with(rule.when, "tool") if rule.exempt else set()
        for tool in (tool for tool in tools if tool.name in named and tool.may_match(policy, rule)):
            if not policy.declaration_for(Call(tool.name, {}, tool.agent, declared=tool.declared)):
                cause = (
                    f"{_named(tool)} has no risk facts, so it gets a full review whatever exempts "
                    "it. Describe it under Tools."
                )
                yield Problem(("rules", index, "when"), cause)


def _named(tool: KnownTool) -> str:
    return f"{tool.name} ({tool.agent})" if tool.agent else tool.name


def _about(tool: KnownTool, mistake: str) -> str:
    is_of_tool = mistake.startswith("It has")
    return f"{_named(tool)}{mistake[2:]}" if is_of_tool else f"For {_named(tool)}: {mistake}"


def _mistakes_in_facts(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for tool in tools:
        schema = tool.schema_under(policy)
        shape = Shape(schema, schema)
        for key in (tool.name, f"{tool.agent}.{tool.name}"):
            if (entry := policy.tools.get(key)) is None:
                continue
            for fact, source in entry.expressions.items():
                for mistake in mistakes(source, schema, {}, is_condition=False):
                    yield Problem(("tools", key, fact), _about(tool, mistake))
            for name in (n.removeprefix("args.").partition(".")[0] for n in entry.secret or ()):
                if shape.is_closed and name not in shape.fields:
                    cause = f"{_named(tool)} has no argument {name}."
                    yield Problem(("tools", key, "secret"), cause)
            if entry.grants and entry.grants.per:
                for mistake in mistakes(entry.grants.per, schema, {}, is_condition=False):
                    yield Problem(("tools", key, "grants", "per"), _about(tool, mistake))


def _mistakes_in_rules(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        when: Path = ("rules", index, "when")
        general = mistakes(rule.when, {}, {}, is_condition=True)
        yield from (Problem(when, mistake) for mistake in general)
        if not may_match(rule.when, {}):
            yield Problem(when, "This is never true.")
        covered = [tool for tool in tools if tool.may_match(policy, rule)]
        allowed_for = tuple(
            f"It has no argument {name}." for name in _optional(policy, rule, covered)
        )
        for tool in covered:
            schema, known = tool.schema_under(policy), tool.variables(policy)
            for mistake in mistakes(rule.when, schema, known, is_condition=True):
                if mistake not in general and not mistake.startswith(allowed_for):
                    yield Problem(when, _about(tool, mistake))
            per = rule.cap.per if rule.cap else "agent"
            for mistake in mistakes(per, schema, known, is_condition=False):
                yield Problem(("rules", index, "cap", "per"), _about(tool, mistake))
            facts = tool.declaration(policy)
            read, currency = arguments_read(rule.when), facts.expressions.get("currency")
            is_amount = str(facts.cost).removeprefix("args.") in read
            if is_amount and currency and not arguments_read(currency) & read:
                cause = f"{facts.cost} is in the call's own currency. Compare cost instead."
                yield Problem(when, _about(tool, cause))


def _optional(policy: Policy, rule: Rule, tools: Sequence[KnownTool]) -> set[str]:
    """The arguments that the rule tests with `has`, and that one of its tools takes."""
    tested = (node.parts[0].path for node in parse(rule.when).walk() if node.op == "has")
    taken = {name for tool in tools for name in tool.schema_under(policy).get("properties", ())}
    return {path[1] for path in tested if len(path) == 2 and path[0] == "args"} & taken


def _dropped_tags(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for tool in tools:
        declared = tool.declared.tags if tool.declared else None
        if dropped := set(declared or ()) - set(tool.declaration(policy).tags or ()):
            own = policy.own_entry(tool.agent, tool.name)
            key = next((k for k, entry in policy.tools.items() if entry is own), tool.name)
            cause = (
                f"These tags replace those in the code of {_named(tool)}, so no rule "
                f"or compliance pack will see {', '.join(sorted(dropped))}."
            )
            yield Problem(("tools", key, "tags"), cause)


def tools_covered(policy: Policy, rule: Rule, tools: Sequence[KnownTool]) -> set[int]:
    return {at for at, tool in enumerate(tools) if tool.may_match(policy, rule)}


def _idle_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        covered = [tool for tool in tools if rule.cap and tool.may_match(policy, rule)]
        if covered and not any(tool.declaration(policy).cost for tool in covered):
            cause = f"{covered[0].name} has no cost, so the cap counts nothing. Give the tool one."
            yield Problem(("rules", index, "cap"), cause)


def _overlapping_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    paying = [tool for tool in tools if tool.declaration(policy).cost]
    capped = [(i, r, tools_covered(policy, r, paying)) for i, r in enumerate(policy.rules) if r.cap]
    for (_, first, its_tools), (index, second, other_tools) in combinations(capped, 2):
        both = f"({first.when}\n) && ({second.when}\n)"
        if (shared := its_tools & other_tools) and first.cap and can_hold(both):
            cause = (
                f"It overlaps “{first.name}”, which allows {policy.money(first.cap.total)} per "
                f"{first.cap.per} within {period(first.cap.within)}. A call of "
                f"{paying[min(shared)].name} that matches both passes while either cap has room, "
                "and what runs alone counts against both."
            )
            yield Problem(("rules", index, "cap"), cause)


def _lines_that_trust_passes(policy: Policy, in_force: Policy) -> Iterator[Problem]:
    trust, lines = policy.autonomy, policy.thresholds
    highest = trust.autonomous_auto_below + trust.hysteresis
    is_lowered = lines.auto_below < max(p.thresholds.auto_below for p in (in_force, Policy()))
    if trust.enabled and is_lowered and lines.auto_below < highest:
        cause = (
            f"This is below the trust lines. For people who have earned trust, actions still run "
            f"alone below {trust.standard_auto_below} or {trust.autonomous_auto_below}. "
            "Lower those too, or turn earned trust off."
        )
        yield Problem(("thresholds", "auto_below"), cause)
    if trust.enabled and lines.full_above < trust.autonomous_auto_below:
        cause = (
            f"This is below the trust line of {trust.autonomous_auto_below}, so for people at that "
            "level an action either runs alone or gets a full review."
        )
        yield Problem(("thresholds", "full_above"), cause)


def _changed_currency(policy: Policy, in_force: Policy) -> Iterator[Problem]:
    new, old = policy.currency, in_force.currency
    if new != old:
        rate = "" if old in policy.rates else f" Give {old} a rate, or its spend fills every cap."
        cause = f"Nothing is converted: every amount, cap and rate is now read as {new}.{rate}"
        yield Problem(("currency",), cause)


def _unfounded_opinion_rules(
    policy: Policy, site: Site, tools: Sequence[KnownTool]
) -> Iterator[Problem]:
    for rule in policy.opinion_rules:
        path = ("rules", policy.rules.index(rule), "when")
        covered = [tool for tool in tools if tool.may_match(policy, rule)]
        if not policy.second_opinion.model:
            effect = "never applies" if rule.exempt else "asks for a full review"
            yield Problem(path, f"No model is named for the second opinion, so this {effect}.")
            continue
        if not rule.exempt and may_match(rule.when, {"tool": "", "tags": (), "cost": 0}):
            yield Problem(path, "It names no tool, so even look-ups wait for a second opinion.")
        if rule.then != "auto":
            continue
        if may_match(rule.when, {"second_opinion": 0.75}):
            yield Problem(path, "It lets an action run that is 75% likely to be wrong.")
        for agent in sorted({tool.agent for tool in covered} - {""}):
            readers = {site.in_force.reader_for(agent), policy.reader_for(agent)} - {""}
            if not policy.agent(agent).procedure:
                yield Problem(path, f"{agent} has no procedure for the second opinion to judge by.")
            elif len(readers) > 1 and rule in site.in_force.rules:
                cause = (
                    f"The model or the procedure for {agent} changes, so the evidence for this "
                    "threshold starts again. "
                )
                is_same_model = policy.second_opinion.model == site.in_force.second_opinion.model
                cause += _APPLIES_MEANWHILE if is_same_model else _WAITS_MEANWHILE
                yield Problem(path, cause)
        calls = [Call(tool.name, {}, tool.agent) for tool in covered]
        if not all(policy.spot_check_rate_for(call, was_lowered=True) for call in calls):
            yield Problem(path, "With no spot checks, nothing would show that it misses too much.")
