"""Refuse a policy that cannot be published, and warn about one that looks mistaken."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from approvals.policy import expressions
from approvals.policy.document import Policy, Rule
from approvals.policy.facts import Call, Declaration
from approvals.values.changes import Path, place
from approvals.values.text import one_line

# Enough to recognise money in a rule about a tool that no agent has declared yet.
_MONEY_ARGUMENTS = {"amount", "cost", "price", "total"}
_SAMPLE_COSTS = (0.000001, 0.01, 1.0, 10.0, 100.0, 1_000.0, 1e9)


@dataclass(frozen=True)
class Problem:
    path: Path
    cause: str
    line: int | None = None

    def __str__(self) -> str:
        where = [f"line {self.line}" if self.line else "", place(self.path)]
        return ": ".join(part for part in (", ".join(filter(None, where)), self.cause) if part)


class InvalidPolicy(ValueError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class KnownTool:
    name: str
    agent: str = ""
    declared: Declaration | None = None
    arguments: Collection[str] | None = None  # None when they are not known


def parse_policy(document: Any, tools: Sequence[KnownTool] = ()) -> Policy:
    try:
        policy = Policy.model_validate(document)
    except ValidationError as error:
        raise InvalidPolicy(problems_in(error)) from None
    if problems := list(_uncapped_exemptions(policy, _with_listed(policy, tools))):
        raise InvalidPolicy(problems)
    return policy


def find_warnings(
    policy: Policy, tools: Sequence[KnownTool], groups: Collection[str]
) -> list[Problem]:
    """`groups` are those with someone in them who can decide."""
    staffed = {group.casefold() for group in groups}
    named: list[tuple[Path, str | None]] = [(("review", "escalate_to"), policy.review.escalate_to)]
    named += [(("rules", index, "group"), rule.group) for index, rule in enumerate(policy.rules)]
    return [
        *_missing_arguments(policy, tools),
        *_misspelt_tools(policy, tools),
        *_idle_caps(policy, tools),
        *(
            Problem(path, f"The group {group} has no reviewers in it.")
            for path, group in named
            if group and group.casefold() not in staffed
        ),
    ]


def problems_in(error: ValidationError) -> list[Problem]:
    return [_problem(details) for details in error.errors()]


def _problem(details: ErrorDetails) -> Problem:
    path = tuple(part for part in details["loc"] if part != "[key]")
    given = one_line(str(details["input"]), 40)
    if details["type"] == "extra_forbidden":
        close = get_close_matches(str(path[-1]), _keys(Policy), n=1)
        return Problem(path, "Unknown key." + (f" Did you mean {close[0]}?" if close else ""))
    if details["input"] is None:
        return Problem(path, "This is empty. Give it a value, or remove it.")
    limits = details.get("ctx", {})
    cause = {
        "decimal_parsing": f"{given!r} is not a number. Write it like 0.3 or 1200.",
        "decimal_type": f"{given!r} is not a number. Write it like 0.3 or 1200.",
        "int_parsing": f"{given!r} is not a whole number.",
        "greater_than_equal": f"Must be {limits.get('ge')} or more, not {given}.",
        "less_than_equal": f"Must be {limits.get('le')} or less, not {given}.",
        "string_type": f"Expected text. Put {given} in quotes.",
        "string_too_short": "This cannot be empty.",
        "string_pattern_mismatch": "A name cannot hold line breaks or control characters.",
        "too_long": f"There may be at most {limits.get('max_length')}.",
        "value_error": details["msg"].removeprefix("Value error, "),
        "missing": "This is required.",
        "literal_error": f"{given!r} is not known. Use {limits.get('expected')}.",
        "model_type": f"Expected keys and values, not {given!r}.",
        "dict_type": f"Expected keys and values, not {given!r}.",
        "tuple_type": f"Expected a list, such as [a, b], not {given!r}.",
    }.get(details["type"], f"{details['msg']}, not {given!r}.")
    return Problem(path, cause)


def _keys(annotation: Any) -> set[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(_keys(field.annotation) for field in fields.values()))
    return set().union(*map(_keys, get_args(annotation)))


def _with_listed(policy: Policy, tools: Sequence[KnownTool]) -> list[KnownTool]:
    listed = [key.rpartition(".") for key in policy.tools]
    return [*tools, *(KnownTool(name, agent) for agent, _, name in listed)]


def _declaration(policy: Policy, tool: KnownTool) -> Declaration:
    call = Call(tool.name, {}, tool.agent, declared=tool.declared)
    return policy.declaration_for(call) or Declaration()


def _may_cover(policy: Policy, rule: Rule, tool: KnownTool, **more: Any) -> bool:
    known = {"tool": tool.name, "tags": _declaration(policy, tool).tags or ()}
    if tool.agent:
        known["agent"] = tool.agent
    return expressions.may_match(rule.when, known | more)


def _uncapped_exemptions(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        if rule.exempt and not rule.cap and (money := _money_covered(policy, rule, tools)):
            yield Problem(
                ("rules", index, "cap"),
                f"The exemption {rule.name!r} covers money ({money}), so it needs a cap, "
                "such as a total of 200 per args.customer_id within 30d.",
            )


def _money_covered(policy: Policy, rule: Rule, tools: Sequence[KnownTool]) -> str | None:
    for tool in tools:
        if cost := _declaration(policy, tool).cost:
            costs = _SAMPLE_COSTS if isinstance(cost, str) else [float(cost)]
            if any(_may_cover(policy, rule, tool, cost=sample) for sample in costs):
                return f"{tool.name} has a cost"
    about_known_tool = any(_may_cover(policy, rule, tool) for tool in tools)
    if not about_known_tool and (read := expressions.arguments_read(rule.when) & _MONEY_ARGUMENTS):
        return f"it reads args.{min(read)}"
    return None


def _missing_arguments(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for tool in tools:
        if tool.arguments is None:
            continue
        reads: list[tuple[Path, set[str]]] = []
        for key in (tool.name, f"{tool.agent}.{tool.name}"):
            if entry := policy.tools.get(key):
                names = set(entry.secret or ())
                reads.append(
                    (
                        ("tools", key),
                        names.union(*map(expressions.arguments_read, entry.expressions)),
                    )
                )
        for index, rule in enumerate(policy.rules):
            if _may_cover(policy, rule, tool):
                source = f"{rule.when} {rule.cap.per if rule.cap else ''}"
                names = {
                    n for n in expressions.arguments_read(source) if f"has(args.{n})" not in source
                }
                reads.append((("rules", index), names))
        for path, names in reads:
            for name in sorted(names - set(tool.arguments)):
                yield Problem(path, f"{tool.name} ({tool.agent}) has no argument {name}.")


def _misspelt_tools(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    """A name that is merely new is no mistake: the tool may not have been deployed yet."""
    names = {tool.name for tool in tools}
    keys = names | {f"{tool.agent}.{tool.name}" for tool in tools}
    named: list[tuple[Path, str, set[str]]] = [(("tools", key), key, keys) for key in policy.tools]
    for index, rule in enumerate(policy.rules):
        named += [(("rules", index), n, names) for n in sorted(expressions.tools_named(rule.when))]
    for path, name, known in named:
        if name not in known and (close := get_close_matches(name.lower(), known, 1, 0.8)):
            yield Problem(path, f"No agent has a tool {name}. Did you mean {close[0]}?")


def _idle_caps(policy: Policy, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        covered = [tool for tool in tools if rule.cap and _may_cover(policy, rule, tool)]
        if covered and not any(_declaration(policy, tool).cost for tool in covered):
            cause = f"{covered[0].name} has no cost, so the cap counts nothing. Give the tool one."
            yield Problem(("rules", index, "cap"), cause)
