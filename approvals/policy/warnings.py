"""Point out what looks mistaken in a policy that can be published all the same."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from approvals.policy import expressions
from approvals.policy.document import Policy
from approvals.policy.validation import KnownTool, Problem
from approvals.values.changes import Path

EVERYONE = ""


def find_warnings(
    policy: Policy, tools: Sequence[KnownTool], deciders: Mapping[str, int]
) -> list[Problem]:
    """`deciders` says how many people can decide in each group, and under `EVERYONE` in all."""
    return [
        *_missing_arguments(policy, tools),
        *_misspelt_names(policy, tools),
        *_dropped_tags(policy, tools),
        *_idle_caps(policy, tools),
        *_too_few_people(policy, {group.casefold(): size for group, size in deciders.items()}),
    ]


def _missing_arguments(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for tool in tools:
        if tool.arguments is not None:
            for path, names in _arguments_read(policy, tool):
                for name in sorted(names - set(tool.arguments)):
                    yield Problem(path, f"{tool.name} ({tool.agent}) has no argument {name}.")


def _arguments_read(policy: Policy, tool: KnownTool) -> Iterator[tuple[Path, set[str]]]:
    for key in (tool.name, f"{tool.agent}.{tool.name}"):
        if entry := policy.tools.get(key):
            secrets = {name.removeprefix("args.").partition(".")[0] for name in entry.secret or ()}
            yield ("tools", key), secrets.union(*map(expressions.arguments_read, entry.expressions))
    for index, rule in enumerate(policy.rules):
        if tool.may_match(policy, rule):
            source = f"{rule.when} {rule.cap.per if rule.cap else ''}"
            names = expressions.arguments_read(source)
            yield ("rules", index), {name for name in names if f"has(args.{name})" not in source}


def _misspelt_names(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    """A name that is merely new is no mistake: the tool may not have been deployed yet."""
    names = {tool.name for tool in tools}
    keys = names | {f"{tool.agent}.{tool.name}" for tool in tools}
    agents = {tool.agent for tool in tools}
    for key in policy.tools:
        if meant := _nearest(key, keys):
            yield Problem(("tools", key), f"No agent has a tool {key}. Did you mean {meant}?")
    for index, rule in enumerate(policy.rules):
        path = ("rules", index)
        for name in sorted(expressions.compared_with(rule.when, "tool") - names):
            # In a rule, a tool's name never has its agent's before it.
            if meant := name.rpartition(".")[2] if name in keys else _nearest(name, names):
                yield Problem(path, f"No agent has a tool {name}. Did you mean {meant}?")
        for name in sorted(expressions.compared_with(rule.when, "agent")):
            if meant := _nearest(name, agents):
                yield Problem(path, f"There is no agent {name}. Did you mean {meant}?")


def _nearest(name: str, known: set[str]) -> str | None:
    close = [] if name in known else get_close_matches(name.lower(), known, 1, 0.8)
    return close[0] if close else None


def _dropped_tags(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for tool in tools:
        declared = tool.declared.tags if tool.declared else None
        if dropped := set(declared or ()) - set(tool.declaration(policy).tags or ()):
            key = next(k for k in (f"{tool.agent}.{tool.name}", tool.name) if k in policy.tools)
            cause = (
                f"These tags replace those in the code of {tool.name} ({tool.agent}), so no rule "
                f"or compliance pack will see {', '.join(sorted(dropped))}."
            )
            yield Problem(("tools", key, "tags"), cause)


def _idle_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        covered = [tool for tool in tools if rule.cap and tool.may_match(policy, rule)]
        if covered and not any(tool.declaration(policy).cost for tool in covered):
            cause = f"{covered[0].name} has no cost, so the cap counts nothing. Give the tool one."
            yield Problem(("rules", index, "cap"), cause)


def _too_few_people(policy: Policy, deciders: Mapping[str, int]) -> Iterator[Problem]:
    demands: list[tuple[Path, str | None, int]] = [
        (("review", "escalate_to"), policy.review.escalate_to, 1),
        *(
            (("rules", index, "group" if rule.group else "approvals"), rule.group, rule.approvals)
            for index, rule in enumerate(policy.rules)
        ),
    ]
    for path, group, needed in demands:
        people = deciders.get((group or EVERYONE).casefold(), 0)
        if group and not people:
            yield Problem(path, f"The group {group} has no reviewers in it.")
        elif needed > max(people, 1):
            where = f"the group {group}" if group else "the team"
            yield Problem(path, f"It needs {needed} approvers, and {where} has only {people}.")
