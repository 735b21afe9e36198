"""Point out what looks mistaken in a policy that can be published all the same."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import combinations

from approvals.policy.cel.checking import can_hold, mistakes
from approvals.policy.cel.evaluation import may_match
from approvals.policy.cel.shapes import Shape
from approvals.policy.cel.syntax import arguments_read, parse, texts_compared_with
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.rows import Rule
from approvals.policy.validation import KnownTool, Problem, with_listed
from approvals.policy.vocabulary import fold
from approvals.values.changes import Path
from approvals.values.text import period

EVERYONE = ""


@dataclass(frozen=True)
class Site:
    """What a policy is checked against."""

    tools: Sequence[KnownTool] = ()
    # How many people can decide in each group, and under `EVERYONE` in all.
    deciders: Mapping[str, int] = field(default_factory=dict)
    memberships: Collection[frozenset[str]] = ()  # each decider's groups, folded
    agents: Collection[str] = ()
    accounts: Collection[str] = ()
    # The accounts that have sent actions from elsewhere, by the agent that they named.
    outside_callers: Mapping[str, Collection[str]] = field(default_factory=dict)
    in_force: Policy = field(default_factory=Policy)
    admins: int = 2
    has_shared_destinations: bool = False  # channels or webhooks with no group


def find_warnings(policy: Policy, site: Site) -> list[Problem]:
    seen = {tool.name for tool in site.tools}
    tools = [t for t in with_listed(policy, site.tools) if t in site.tools or t.name not in seen]
    found = [
        *_mistakes_in_facts(policy, tools),
        *_mistakes_in_rules(policy, tools),
        *_unknown_names(policy, site, tools),
        *_unknown_accounts(policy, site),
        *_dropped_tags(policy, site.tools),
        *_idle_caps(policy, tools),
        *_overlapping_caps(policy, tools),
        *_lines_that_trust_passes(policy, site.in_force),
        *_changed_currency(policy, site.in_force),
        *_unfounded_opinion_rules(policy, site, tools),
        *missing_accounts(policy, site),
        *_new_teams(policy, site),
        *_groups_outside_teams(policy, site, tools),
        *_no_second_admin(policy, site),
        *_too_few_people(policy, {fold(group): size for group, size in site.deciders.items()}),
    ]
    return list(dict.fromkeys(found))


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


def _unknown_names(policy: Policy, site: Site, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    names = {tool.name for tool in site.tools}
    keys = names | {f"{tool.agent}.{tool.name}" for tool in site.tools}
    agents = {fold(name) for name in (*site.agents, *policy.agents, *(t.agent for t in tools))}
    for key in policy.tools:  # one that is merely new is how a tool elsewhere is described
        if meant := _nearest(key, keys):
            yield Problem(("tools", key), f"No agent has a tool {key}.{meant}")
    for index, rule in enumerate(policy.rules):
        path = ("rules", index, "when")
        tool_names, agent_names = (texts_compared_with(rule.when, n) for n in ("tool", "agent"))
        for name in sorted(tool_names - names - {t.name for t in tools if t.name not in keys}):
            if name in keys:  # in a rule, a tool's name never has its agent's before it
                meant = name.rpartition(".")[2]
                yield Problem(path, f"No agent has a tool {name}. Did you mean {meant}?")
            elif name not in policy.tools:
                yield Problem(path, f"No agent has a tool {name}.{_nearest(name, names)}")
        for name in sorted(name for name in agent_names if fold(name) not in agents):
            yield Problem(path, f"There is no agent {name}.{_nearest(name, agents)}")
        is_of_known = tool_names and tool_names <= names and set(map(fold, agent_names)) <= agents
        if is_of_known and not _covered(policy, rule, with_listed(policy, tools)):
            yield Problem(path, "No call of any known tool can match this.")


def _unknown_accounts(policy: Policy, site: Site) -> Iterator[Problem]:
    for agent, entry in policy.agents.items():
        for name in (n for n in entry.accounts if fold(n) not in map(fold, site.accounts)):
            yield Problem(("agents", agent, "accounts"), f"There is no account {name}.")


def _nearest(name: str, known: set[str]) -> str:
    if name in known:
        return ""
    close = get_close_matches(name.lower(), known, 1, 0.8)
    return f" Did you mean {min(close)}?" if close else ""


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


def _covered(policy: Policy, rule: Rule, tools: Sequence[KnownTool]) -> set[int]:
    return {at for at, tool in enumerate(tools) if tool.may_match(policy, rule)}


def _idle_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        covered = [tool for tool in tools if rule.cap and tool.may_match(policy, rule)]
        if covered and not any(tool.declaration(policy).cost for tool in covered):
            cause = f"{covered[0].name} has no cost, so the cap counts nothing. Give the tool one."
            yield Problem(("rules", index, "cap"), cause)


def _overlapping_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    paying = [tool for tool in tools if tool.declaration(policy).cost]
    capped = [(i, r, _covered(policy, r, paying)) for i, r in enumerate(policy.rules) if r.cap]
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
                    "threshold starts again."
                )
                yield Problem(path, cause)
        calls = [Call(tool.name, {}, tool.agent) for tool in covered]
        if not all(policy.spot_check_rate_for(call, was_lowered=True) for call in calls):
            yield Problem(path, "With no spot checks, nothing would show that it misses too much.")


def missing_accounts(policy: Policy, site: Site) -> Iterator[Problem]:
    """The agents elsewhere whose own exemptions or facts need a list of accounts to apply."""
    named = {fold(name) for rule in policy.rules for name in _spared_by(rule)}
    named |= {fold(key.rpartition(".")[0]) for key in policy.tools}
    for agent, accounts in sorted(site.outside_callers.items()):
        if fold(agent) in named and not policy.agent(agent).accounts:
            cause = (
                f"{agent} lists no accounts, so calls sent to /actions under its name get none of "
                "its own exemptions or tool facts. They have been sent by "
                f"{', '.join(sorted(accounts))}. List those that may under agents.{agent}.accounts."
            )
            yield Problem((), cause)


def _spared_by(rule: Rule) -> set[str]:
    names = texts_compared_with(rule.when, "agent")
    return {n for n in names if may_match(rule.when, {"agent": n}) == rule.exempt}


def _new_teams(policy: Policy, site: Site) -> Iterator[Problem]:
    known = {fold(name) for name in (*site.agents, *site.in_force.agents)}
    for name, entry in policy.agents.items():
        path = ("agents", name, "groups")
        if entry.groups and (meant := _nearest(fold(name), known)):
            yield Problem(path, f"There is no agent {name}, so this hides nothing.{meant}")
        if entry.groups and site.has_shared_destinations and not site.in_force.agent(name).groups:
            cause = f"Channels and webhooks that have no group will no longer hear of {name}."
            yield Problem(path, cause)


def _groups_outside_teams(
    policy: Policy, site: Site, tools: Sequence[KnownTool]
) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        members = [groups for groups in site.memberships if fold(rule.group or "") in groups]
        for agent in sorted({t.agent for t in tools if members and t.may_match(policy, rule)}):
            if not any(policy.is_on_team(groups, agent) for groups in members):
                cause = f"Nobody in {rule.group} sees the work of {agent}, so none can decide it."
                yield Problem(("rules", index, "group"), cause)


def _no_second_admin(policy: Policy, site: Site) -> Iterator[Problem]:
    if policy.second_admin and site.admins < 2:
        yield Problem(("second_admin",), "Nothing can be published until there is a second admin.")


def _too_few_people(policy: Policy, deciders: Mapping[str, int]) -> Iterator[Problem]:
    demands: list[tuple[Path, str | None, int]] = [
        (("review", "escalate_to"), policy.review.escalate_to, 1),
        *(
            (("agents", name, "groups"), group, 1)
            for name, entry in policy.agents.items()
            for group in entry.groups
        ),
        *(
            (("rules", index, "group" if rule.group else "approvals"), rule.group, rule.approvals)
            for index, rule in enumerate(policy.rules)
        ),
    ]
    for path, group, needed in demands:
        people = deciders.get(fold(group or EVERYONE), 0)
        if group and not people:
            yield Problem(path, f"The group {group} has no reviewers in it.")
        elif needed > max(people, 1):
            where = f"the group {group}" if group else "the team"
            yield Problem(path, f"It needs {needed} approvers, and {where} has only {people}.")
