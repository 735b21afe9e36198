"""A rule's condition as a tool and a list of simple tests, for admins who write no CEL.

CEL is what is stored. An expression counts as simple only if writing it again gives the same tree.
"""

import json
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from approvals.policy.cel.evaluation import value_of
from approvals.policy.cel.operations import BOOL, LIST, NUMBER, TEXT, call
from approvals.policy.cel.syntax import ExpressionError, Node, parse
from approvals.values.text import label


@dataclass(frozen=True)
class Comparison:
    words: str
    template: str  # of the subject `s` and the value `v`
    kinds: tuple[str, ...]  # of the subjects that it suits
    value: str = "one"  # one, many or none like the subject, or a count
    is_negative: bool = False  # it holds for an argument that is left out


_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_ANY = (NUMBER, TEXT, BOOL, LIST)
COMPARISONS = {
    "is": Comparison("is", "{s} == {v}", (NUMBER, TEXT, BOOL)),
    "is_not": Comparison("is not", "{s} != {v}", (NUMBER, TEXT), is_negative=True),
    "at_most": Comparison("is at most", "{s} <= {v}", (NUMBER,)),
    "less": Comparison("is less than", "{s} < {v}", (NUMBER,)),
    "at_least": Comparison("is at least", "{s} >= {v}", (NUMBER,)),
    "more": Comparison("is more than", "{s} > {v}", (NUMBER,)),
    "one_of": Comparison("is one of", "{s} in {v}", (TEXT,), "many"),
    "none_of": Comparison("is none of", "!({s} in {v})", (TEXT,), "many", True),
    "contains": Comparison("contains", "{s}.contains({v})", (TEXT,)),
    "lacks": Comparison("does not contain", "!{s}.contains({v})", (TEXT,), is_negative=True),
    "starts": Comparison("starts with", "{s}.startsWith({v})", (TEXT,)),
    "ends": Comparison("ends with", "{s}.endsWith({v})", (TEXT,)),
    "ends_not": Comparison("does not end with", "!{s}.endsWith({v})", (TEXT,), is_negative=True),
    "includes": Comparison("includes", "{v} in {s}", (LIST,)),
    "longer": Comparison("has more items than", "size({s}) > {v}", (LIST,), "count"),
    "no_longer": Comparison("has no more items than", "size({s}) <= {v}", (LIST,), "count", True),
    "given": Comparison("is given", "has({s})", _ANY, "none"),
    "not_given": Comparison("is not given", "!has({s})", _ANY, "none"),
}
OWN_SUBJECTS = {
    "cost": "the cost",
    "score": "the risk score",
    "learned_risk": "the learned risk",
    "second_opinion": "the second opinion",
    "on_behalf_of": "the person it acts for",
    "tags": "the tool's list of tags",
}


@dataclass(frozen=True)
class Test:
    subject: tuple[str, ...]  # such as ("args", "amount")
    comparison: str
    value: Any = None
    # These follow from the tool's schema.
    is_optional: bool = field(default=False, compare=False)
    is_numeral: bool = field(default=False, compare=False)  # a number that may come as text

    def to_cel(self) -> str:
        comparison, subject = COMPARISONS[self.comparison], path_to_cel(self.subject)
        if comparison.value == "none":
            return comparison.template.format(s=subject)
        read = f"double({subject})" if self.is_numeral else subject
        test = comparison.template.format(s=read, v=_literal(self.value))
        if not self.is_optional:
            return test
        guard = f"!has({subject}) ||" if comparison.is_negative else f"has({subject}) &&"
        return f"({guard} {test})"

    def __str__(self) -> str:
        words = f"{subject_in_words(self.subject)} {COMPARISONS[self.comparison].words}"
        values = self.value if isinstance(self.value, list) else [self.value]
        shown = (f"“{v}”" if isinstance(v, str) else as_typed(v) for v in values if v is not None)
        return f"{words} {', '.join(shown)}".strip()


@dataclass(frozen=True)
class Conditions:
    agent: str = ""
    tool: str = ""
    tests: tuple[Test, ...] = ()

    def to_cel(self) -> str:
        names = {"agent": self.agent, "tool": self.tool}
        named = [f"{name} == {_literal(value)}" for name, value in names.items() if value]
        return " && ".join([*named, *(test.to_cel() for test in self.tests)])

    def __str__(self) -> str:
        lead = f"{self.agent or 'any agent'} calls {self.tool or 'any tool'}"
        return ", and ".join([lead, *map(str, self.tests)])


def conditions_in(source: str) -> Conditions | None:
    """None for an expression that says more than these can."""
    try:
        tree = parse(source)
    except ExpressionError:
        return None
    found = Conditions()
    for node in tree.parts if tree.op == "&&" else [tree]:
        if (test := _test_in(node)) is None:
            return None
        (name, *within), value = test.subject, test.value
        if name in ("agent", "tool") and not within:
            is_name = test.comparison == "is" and value and isinstance(value, str)
            if not is_name or getattr(found, name):
                return None
            found = replace(found, **{name: value})
        elif (name == "args") == bool(within):
            found = replace(found, tests=(*found.tests, test))
        else:
            return None
    return found


def path_to_cel(path: tuple[str, ...]) -> str:
    name, *fields = path
    plain = (f".{f}" if f.isascii() and f.isidentifier() else f"[{_literal(f)}]" for f in fields)
    return name + "".join(plain)


def subject_in_words(path: tuple[str, ...]) -> str:
    return OWN_SUBJECTS.get(path[0]) or label(" ".join(path[1:] or path)).lower()


def as_typed(value: Any) -> str:
    """For a form's box."""
    if isinstance(value, list):
        return ", ".join(map(as_typed, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(call("string", value))


def unquoted(typed: str) -> str:
    """People put quotes around a value, and do not mean them as part of it."""
    is_quoted = len(typed) > 2 and typed[0] in _QUOTES and typed[-1] in _QUOTES
    return typed[1:-1] if is_quoted else typed


def _test_in(node: Node) -> Test | None:
    subject = next((part.path for part in node.walk() if part.path), None)
    constants = [part for part in node.walk() if part.op in ("list", "literal")]
    if subject is None or any(part.variables for part in constants):
        return None
    try:
        value = value_of(constants[0], {}) if constants else None
    except ExpressionError:
        return None
    if isinstance(value, list) and not (value and all(map(_fits_a_list_box, value))):
        return None
    if isinstance(value, str) and not _fits_a_box(value):
        return None
    for name, *flags in product(COMPARISONS, (False, True), (False, True)):
        takes = COMPARISONS[name].value
        if (takes == "none") == (value is None) and (takes == "many") == isinstance(value, list):
            test = Test(subject, name, value, *flags)
            if _parses_as(test.to_cel(), node):
                return test
    return None


def _fits_a_box(text: str) -> bool:
    return bool(text) and text.isprintable() and text == text.strip() == unquoted(text)


def _fits_a_list_box(item: Any) -> bool:
    return isinstance(item, str) and _fits_a_box(item) and not {",", ";"} & set(item)


def _parses_as(source: str, node: Node) -> bool:
    try:
        return parse(source) == node
    except ExpressionError:
        return False


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else call("string", value)
    )
