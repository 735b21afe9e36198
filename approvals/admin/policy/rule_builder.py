"""The part of a rule's form where an admin picks a tool, arguments, comparisons and values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import zip_longest
from typing import Any

from django.http import QueryDict

from approvals.core.catalog import known_tools
from approvals.models import Action
from approvals.policy.cel.checking import SHARE_NAMES
from approvals.policy.cel.operations import BOOL, LIST, NUMBER, TEXT, is_numeral, kind_of
from approvals.policy.cel.shapes import Shape
from approvals.policy.conditions import (
    COMPARISONS,
    OWN_SUBJECTS,
    Conditions,
    Test,
    as_typed,
    path_to_cel,
    subject_in_words,
    unquoted,
)
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.validation import KnownTool, with_listed
from approvals.policy.vocabulary import fold, plain_amount, plain_share

SPARE_ROWS, DEEPEST, CALLS_SAMPLED = 8, 4, 20
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_OWN_KINDS = {"on_behalf_of": TEXT, "tags": LIST}


@dataclass(frozen=True)
class Subject:
    """Something that a test can be about."""

    path: tuple[str, ...]
    kind: str
    item_kind: str = TEXT  # for a list
    choices: tuple[str, ...] = ()
    is_optional: bool = False
    is_numeral: bool = False

    @property
    def label(self) -> str:
        words = subject_in_words(self.path)
        return words[:1].upper() + words[1:]

    @property
    def comparisons(self) -> dict[str, str]:
        return {
            name: comparison.words
            for name, comparison in COMPARISONS.items()
            if self.kind in comparison.kinds and (self.is_optional or comparison.value != "none")
        }


@dataclass
class Row:
    subject: str = ""
    comparison: str = ""
    value: str = ""
    error: str = ""
    comparisons: dict[str, str] = field(default_factory=dict)
    suggestions: tuple[str, ...] = ()

    @property
    def takes_many(self) -> bool:
        return self.comparison in self.comparisons and COMPARISONS[self.comparison].value == "many"


class Builder:
    def __init__(
        self, policy: Policy, target: str, rows: list[Row], given: Conditions | None
    ) -> None:
        """`target` is a tool and an agent, as in the list of them. `given` is the rule so far."""
        self.policy, self.target, self.given = policy, target, given or Conditions()
        self.tool, _, self.agent = target.partition("\t")
        self.rows = rows
        tests = [self._read(row) for row in self.rows]
        self.conditions = Conditions(self.agent, self.tool, tuple(filter(None, tests)))

    @classmethod
    def showing(cls, policy: Policy, given: Conditions) -> "Builder":
        rows = [Row(path_to_cel(t.subject), t.comparison, as_typed(t.value)) for t in given.tests]
        rows += [Row() for _ in range(SPARE_ROWS)]  # the page shows one at a time
        return cls(policy, _target(given.tool, given.agent), rows, given)

    @classmethod
    def posted(cls, policy: Policy, data: QueryDict, given: Conditions | None) -> "Builder":
        columns = (data.getlist(name) for name in ("subject", "comparison", "value"))
        rows = [Row(a, b, c) for a, b, c in zip_longest(*columns, fillvalue="")]
        return cls(policy, data.get("target", ""), rows, given)

    @property
    def has_errors(self) -> bool:
        return any(row.error for row in self.rows)

    @cached_property
    def _tools(self) -> list[KnownTool]:
        return with_listed(self.policy, known_tools())

    @cached_property
    def targets(self) -> dict[str, dict[str, str]]:
        """The choices of tool, under each agent's name."""
        pairs = {(tool.agent, tool.name) for tool in self._tools} | {(self.agent, self.tool)}
        pairs |= {("", name) for _, name in pairs} | {(agent, "") for agent, _ in pairs}
        groups: dict[str, dict[str, str]] = {}
        for agent, name in sorted(pairs - {("", "")}, key=lambda pair: (not pair[0], pair)):
            words = f"{name or 'Any tool'} ({agent or 'any agent'})"
            groups.setdefault(agent or "Any agent", {})[_target(name, agent)] = words
        return groups

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """By their CEL. Those that the rule already tests stay, whatever the schema now says."""
        own = (Subject((name,), _OWN_KINDS.get(name, NUMBER)) for name in OWN_SUBJECTS)
        found = {path_to_cel(subject.path): subject for subject in (*self._arguments(), *own)}
        if (self.tool, self.agent) == (self.given.tool, self.given.agent):
            for test in self.given.tests:
                known = found.get(written := path_to_cel(test.subject))
                if known is None or test.comparison not in known.comparisons:
                    found[written] = _subject_of(test)
        return found

    @property
    def counters(self) -> dict[str, str]:
        """What a cap can count by."""
        arguments = {
            written: subject.label
            for written, subject in self.subjects.items()
            if subject.path[0] == "args" and subject.kind in (TEXT, NUMBER)
        }
        return arguments | {"on_behalf_of": "Person it acts for", "agent": "Agent", "tool": "Tool"}

    def _arguments(self) -> Iterator[Subject]:
        for tool in self._tools:
            is_of_another = self.agent and tool.agent and fold(tool.agent) != fold(self.agent)
            if tool.name != self.tool or is_of_another:
                continue
            call = Call(tool.name, {}, tool.agent or self.agent, declared=tool.declared)
            schema = tool.schema_under(self.policy) or _schema_from_calls(tool.name)
            hidden = self.policy.secret_arguments(call)
            found = _subjects_in(Shape(schema, schema), ("args",), is_optional=False)
            yield from (subject for subject in found if hidden.isdisjoint(subject.path[1:]))

    def _read(self, row: Row) -> Test | None:
        if (subject := self.subjects.get(row.subject)) is None:
            row.error = "This tool has no such argument. Choose again." if row.subject else ""
            return None
        row.comparisons = subject.comparisons
        row.suggestions = ("yes", "no") if subject.kind == BOOL else subject.choices
        if row.comparison not in row.comparisons:
            row.comparison, row.error = "", "Choose a comparison."
            return None
        try:
            value = self._value(subject, COMPARISONS[row.comparison].value, row.value.strip())
        except ValueError as error:
            row.error = str(error)
            return None
        return Test(subject.path, row.comparison, value, subject.is_optional, subject.is_numeral)

    def _value(self, subject: Subject, takes: str, typed: str) -> Any:
        if takes == "none":
            return None
        items = [item.strip() for item in re.split("[,;]", typed) if item.strip()]
        if not items:
            raise ValueError("Give a value.")
        if takes == "many":
            return [_as_listed(item, subject.choices) for item in items]
        kind = subject.item_kind if subject.kind == LIST else subject.kind
        kind = NUMBER if takes == "count" else kind
        if kind == TEXT:
            return _as_listed(typed, subject.choices)
        if kind == BOOL and fold(typed) not in _YES_OR_NO:
            raise ValueError("Write yes or no.")
        if kind == BOOL:
            return _YES_OR_NO[fold(typed)]
        is_share = subject.path[0] in SHARE_NAMES
        number = plain_share(typed) if is_share else plain_amount(typed, self.policy.currency)
        if not is_numeral(number) or len(number) > 40 or "e" in number.lower():
            raise ValueError("Write a number, such as 1,200.50, with no other currency's sign.")
        return Fraction(number)


def _target(tool: str, agent: str) -> str:
    return f"{tool}\t{agent}" if agent else tool  # a name holds no control character


def _as_listed(typed: str, choices: tuple[str, ...]) -> str:
    """`Wrong size` is the tool's own `wrong_size`."""
    if typed in choices:
        return typed
    typed = unquoted(typed)
    plain = {fold(choice).replace("_", " "): choice for choice in choices}
    return plain.get(fold(typed).replace("_", " "), typed)


def _subjects_in(shape: Shape, path: tuple[str, ...], *, is_optional: bool) -> Iterator[Subject]:
    required = {name for option in shape.options for name in option.get("required", ())}
    for name, part in shape.fields.items() if len(path) <= DEEPEST else ():
        takes_null = any("null" in str(option.get("type")) for option in part.options)
        has_default = part.schema.get("default") is not None
        may_lack = is_optional or takes_null or not (name in required or has_default)
        kinds = part.kinds or {TEXT}
        if kind := next((k for k in (NUMBER, TEXT, BOOL, LIST) if k in kinds), None):
            values = (part.items if kind == LIST else part).choices
            yield Subject(
                (*path, name),
                kind,
                item_kind=NUMBER if part.items.kinds == {NUMBER} else TEXT,
                choices=tuple(value for value in values if isinstance(value, str)),
                is_optional=may_lack,
                is_numeral=kinds == {NUMBER, TEXT},
            )
        elif not may_lack or takes_null or has_default:  # or reading inside it could fail
            yield from _subjects_in(part, (*path, name), is_optional=may_lack)


def _subject_of(test: Test) -> Subject:
    comparison = COMPARISONS[test.comparison]
    item = kind_of(test.value) if comparison.value == "one" else TEXT
    kind = item if item in comparison.kinds else comparison.kinds[0]
    is_optional = test.is_optional or comparison.value == "none"
    return Subject(test.subject, kind, item, (), is_optional, test.is_numeral)


def _schema_from_calls(tool: str) -> dict[str, Any]:
    """For a tool that runs elsewhere, and that the policy gives no schema."""
    types = {NUMBER: "number", TEXT: "string", BOOL: "boolean", LIST: "array"}
    latest = Action.objects.filter(tool=tool, run__pruned_at=None).order_by("-created_at")
    calls = list(latest.values_list("proposed_args", flat=True)[:CALLS_SAMPLED])
    kinds = {name: kind_of(value) for args in reversed(calls) for name, value in args.items()}
    return {
        "properties": {name: {"type": types[k]} for name, k in kinds.items() if k in types},
        "required": list(kinds),  # a call that lacks one is then reviewed, not passed over
    }
