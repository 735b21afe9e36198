"""Refuse a policy that cannot be published, with the place and cause of each problem."""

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

    def declaration(self, policy: Policy) -> Declaration:
        call = Call(self.name, {}, self.agent, declared=self.declared)
        return policy.declaration_for(call) or Declaration()

    def may_match(self, policy: Policy, rule: Rule, **more: Any) -> bool:
        """False only if no call of this tool can match the rule."""
        known = {"tool": self.name, "tags": self.declaration(policy).tags or ()}
        if self.agent:
            known["agent"] = self.agent
        return expressions.may_match(rule.when, known | more)


def parse_policy(document: Any, tools: Sequence[KnownTool] = ()) -> Policy:
    try:
        policy = Policy.model_validate(document)
    except ValidationError as error:
        raise InvalidPolicy(problems_in(error)) from None
    if problems := list(_uncapped_exemptions(policy, _with_listed(policy, tools))):
        raise InvalidPolicy(problems)
    return policy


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
        if cost := tool.declaration(policy).cost:
            costs = _SAMPLE_COSTS if isinstance(cost, str) else [float(cost)]
            if any(tool.may_match(policy, rule, cost=sample) for sample in costs):
                return f"{tool.name} has a cost"
    about_known_tool = any(tool.may_match(policy, rule) for tool in tools)
    if not about_known_tool and (read := expressions.arguments_read(rule.when) & _MONEY_ARGUMENTS):
        return f"it reads args.{min(read)}"
    return None
