"""Refuse a policy that cannot be published, with the place and cause of each problem."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from approvals.policy.cel.evaluation import may_match
from approvals.policy.cel.syntax import arguments_read
from approvals.policy.document import Policy
from approvals.policy.facts import Call, Declaration
from approvals.policy.rows import Rule
from approvals.values.changes import Path, place
from approvals.values.money import currency_code
from approvals.values.schemas import Schema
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
    schema: Schema = field(default_factory=dict)  # as its code gives it

    def declaration(self, policy: Policy) -> Declaration:
        call = Call(self.name, {}, self.agent, declared=self.declared)
        return policy.declaration_for(call) or Declaration()

    def schema_under(self, policy: Policy) -> Schema:
        """Empty where nobody has said what its arguments are."""
        written = policy.args_schema(Call(self.name, {}, self.agent))
        return self.schema or written or {}

    def variables(self, policy: Policy) -> dict[str, Any]:
        """Those that are the same for all its calls."""
        known = {"tool": self.name, "tags": self.declaration(policy).tags or ()}
        return known | ({"agent": self.agent} if self.agent else {})

    def may_match(self, policy: Policy, rule: Rule, **more: Any) -> bool:
        """False only if no call of this tool can match the rule."""
        return may_match(rule.when, self.variables(policy) | more)


def parse_policy(document: Any, tools: Sequence[KnownTool] = ()) -> Policy:
    try:
        policy = Policy.model_validate(document, context={"currency": currency_of(document)})
    except ValidationError as error:
        raise InvalidPolicy(problems_in(error)) from None
    if problems := list(_uncapped_exemptions(policy, with_listed(policy, tools))):
        raise InvalidPolicy(problems)
    return policy


def currency_of(document: Any) -> str:
    with suppress(ValueError, AttributeError):  # validating it says what is wrong
        return currency_code(document.get("currency"))
    return "USD"


def problems_in(error: ValidationError) -> list[Problem]:
    return [_problem(details) for details in error.errors()]


def _problem(details: ErrorDetails) -> Problem:
    path = tuple(part for part in details["loc"] if part != "[key]")
    given = one_line(str(details["input"]), 40)
    if details["type"] == "extra_forbidden":
        close = get_close_matches(str(path[-1]), set(_keys(Policy)) - {path[-1]}, n=1)
        return Problem(path, "Unknown key." + (f" Did you mean {close[0]}?" if close else ""))
    if details["input"] is None:
        return Problem(path, "This is empty. Give it a value, or remove it.")
    limits = details.get("ctx", {})
    cause = {
        "decimal_parsing": f"{given!r} is not a number. Write it like 0.3 or 1200.",
        "decimal_type": f"{given!r} is not a number. Write it like 0.3 or 1200.",
        "int_parsing": f"{given!r} is not a whole number.",
        "greater_than_equal": f"Must be {limits.get('ge')} or more, not {given}.",
        "greater_than": f"Must be more than {limits.get('gt')}, not {given}.",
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


def with_listed(policy: Policy, tools: Sequence[KnownTool]) -> list[KnownTool]:
    """With those that only the policy names."""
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
            is_fixed = not (isinstance(cost, str) or tool.declaration(policy).currency)
            costs = [float(cost)] if is_fixed else _SAMPLE_COSTS
            if any(tool.may_match(policy, rule, cost=sample) for sample in costs):
                return f"{tool.name} has a cost"
    about_known_tool = any(tool.may_match(policy, rule) for tool in tools)
    if not about_known_tool and (read := arguments_read(rule.when) & _MONEY_ARGUMENTS):
        return f"it reads args.{min(read)}"
    return None
