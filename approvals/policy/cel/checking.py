"""Find what is wrong with an expression before any call is made."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from fractions import Fraction
from typing import Any

from approvals.policy.cel import operations
from approvals.policy.cel.contradictions import contradictions
from approvals.policy.cel.evaluation import Variables, value_of
from approvals.policy.cel.operations import (
    ARITHMETIC,
    BOOL,
    COMPARISONS,
    FUNCTIONS,
    LIST,
    NUMBER,
    OBJECT,
    ORDERS,
    kind_of,
)
from approvals.policy.cel.shapes import Shape
from approvals.policy.cel.syntax import LOOPS, ExpressionError, Node, parse
from approvals.values.schemas import Schema
from approvals.values.text import one_line

CALL_NAMES = ("tool", "args", "agent", "on_behalf_of", "tags")
SHARE_NAMES = ("score", "learned_risk", "second_opinion")
RULE_NAMES = (*CALL_NAMES, "cost", *SHARE_NAMES)

_TEXT, _SHARE = {"type": "string"}, {"type": "number", "minimum": 0, "maximum": 1}
_VARIABLES: dict[str, Schema] = {
    **dict.fromkeys(("tool", "agent", "on_behalf_of"), _TEXT),
    **dict.fromkeys(SHARE_NAMES, _SHARE),
    "tags": {"type": "array", "items": _TEXT},
    "cost": {"type": "number", "minimum": 0},
}


def check(source: str, names: Collection[str], *, is_condition: bool = False) -> str:
    """Returns the source, unless it would fail whatever the call."""
    tree = parse(source)
    if unknown := tree.variables - set(names):
        raise ExpressionError(
            f"{min(unknown)!r} is not a known name. Use {', '.join(names)}; put text in quotes."
        )
    if unknown := {node.value for node in tree.walk() if node.op == "call"} - FUNCTIONS.keys():
        raise ExpressionError(
            f"{min(unknown)!r} is not a known function. Use has, {', '.join(FUNCTIONS)}."
        )
    for fault in _Checker(tree, {}, {}, is_condition=is_condition).faults:
        raise ExpressionError(fault)
    return source


def mistakes(source: str, schema: Schema, known: Variables, *, is_condition: bool) -> list[str]:
    """For a tool with this schema. Branches that the `known` variables settle are passed over."""
    try:
        checker = _Checker(parse(source), schema, known, is_condition=is_condition)
    except ExpressionError as error:
        return [str(error)]
    return list(dict.fromkeys(checker.faults + checker.doubts))


def can_hold(source: str) -> bool:
    """False only if its comparisons contradict each other."""
    with suppress(ExpressionError):
        return not any(contradictions(parse(source).conjuncts, {}))
    return True


class _Checker:
    def __init__(self, tree: Node, schema: Schema, known: Variables, *, is_condition: bool) -> None:
        self.known = known
        self.faults: list[str] = []  # it cannot be evaluated
        self.doubts: list[str] = []  # it can, and cannot mean what was intended
        shapes = {name: Shape(schema) for name, schema in _VARIABLES.items()}
        shapes["args"] = Shape(schema or {"type": "object"}, schema)
        if is_condition:
            self._condition(tree, shapes)
        else:
            self._shape(tree, shapes)

    def _condition(self, node: Node, names: Mapping[str, Shape]) -> None:
        if (kinds := self._shape(node, names).kinds) and BOOL not in kinds:
            self.faults.append(
                f"{_named(node)} is {_either(kinds)}, where a condition is needed. Write each "
                'comparison in full, as in tool == "a" || tool == "b".'
            )

    def _shape(self, node: Node, names: Mapping[str, Shape]) -> Shape:
        if node.op == "literal":
            return Shape(kind=kind_of(node.value))
        if node.op == "name":
            return names.get(node.value, Shape())
        if node.op in ("&&", "||", "!", "?", "has"):
            return self._logic(node, names)
        if node.op in LOOPS:
            over = self._shape(node.parts[0], names)
            self._expect(node.parts[0], over, {LIST, OBJECT}, f"{node.op}()")
            for part in node.parts[1:]:
                is_result = node.op == "map" and part is node.parts[-1]
                inside = {**names, node.value: over.items}
                (self._shape if is_result else self._condition)(part, inside)
            return Shape(kind=LIST if node.op in ("map", "filter") else BOOL)
        return self._operation(node, [self._shape(part, names) for part in node.parts])

    def _logic(self, node: Node, names: Mapping[str, Shape]) -> Shape:
        if self.known and node.op in ("&&", "||") and self._settled(node) is not None:
            return Shape(kind=BOOL)
        if node.op == "has":
            self._shape(node.parts[0].parts[0], names)
        elif node.op == "?":
            self._condition(node.parts[0], names)
            for when, branch in zip((True, False), node.parts[1:], strict=True):
                if not self.known or self._settled(node.parts[0]) in (None, when):
                    self._shape(branch, names)
            return Shape()
        else:
            for part in node.parts:
                self._condition(part, names)
        if node.op == "&&":
            self.doubts += contradictions(node.conjuncts, names)
        return Shape(kind=BOOL)

    def _settled(self, node: Node) -> Any:
        with suppress(ExpressionError):
            return value_of(node, self.known)
        return None

    def _operation(self, node: Node, shapes: list[Shape]) -> Shape:
        op = node.op
        if op == "field":
            return self._field(node, shapes[0])
        if op == "index":
            return shapes[0].items
        if op in ("list", "object"):
            return Shape(kind=LIST if op == "list" else OBJECT)
        if op == "call":
            return self._call(node, shapes)
        if op == "negate":
            self._expect(node.parts[0], shapes[0], {NUMBER}, "-")
            return Shape(kind=NUMBER)
        if op in COMPARISONS:
            self._comparison(node, *shapes)
            return Shape(kind=BOOL)
        left, right = (shape.kinds for shape in shapes)
        gives = {
            kind
            for (its, a, b), (kind, _) in ARITHMETIC.items()
            if its == op and a in (left or {a}) and b in (right or {b})
        }
        if not gives:
            self.faults.append(f"{op} does not work on {_either(left)} and {_either(right)}.")
        elif op in "/%" and node.parts[1] == Node("literal", value=0):
            self.faults.append("It divides by zero.")
        return Shape(kind=gives.pop() if len(gives) == 1 else "")

    def _field(self, node: Node, holder: Shape) -> Shape:
        self._expect(node.parts[0], holder, {OBJECT}, f".{node.value}")
        if node.value not in holder.fields and holder.is_closed:
            close = get_close_matches(node.value, holder.fields, n=1)
            advice = f" Did you mean {close[0]}?" if close else ""
            self.faults.append(f"It has no argument {_named(node).removeprefix('args.')}.{advice}")
        return holder.fields.get(node.value, Shape())

    def _call(self, node: Node, shapes: list[Shape]) -> Shape:
        takes, gives, _ = FUNCTIONS.get(node.value, (None, "", None))
        if takes is None or len(takes) != len(shapes):
            self.faults.append(f"{node.value}() is given the wrong number of values.")
            return Shape()
        before = len(self.faults)
        for part, shape, kinds in zip(node.parts, shapes, takes, strict=True):
            self._expect(part, shape, kinds, f"{node.value}()")
        if node.parts[-1].op == "literal" and len(self.faults) == before:
            try:
                operations.call(node.value, *[""] * (len(takes) - 1), node.parts[-1].value)
            except ExpressionError as error:
                self.faults.append(f"{node.value}({_named(node.parts[-1])}) fails: {error}.")
        return Shape(kind=gives)

    def _comparison(self, node: Node, left: Shape, right: Shape) -> None:
        one, other = node.parts
        if node.op == "in":
            self._expect(other, right, {LIST, OBJECT}, "in")
            if other.op != "list":
                self._pair(one, left, other, right.items, "The items of ")
            elif not other.parts:
                self.doubts.append(f"{_named(one)} is never in an empty list.")
            for item in other.parts if other.op == "list" else ():
                if item.op == "literal":
                    self._pair(one, left, item, Shape(kind=kind_of(item.value)))
            return
        self._pair(one, left, other, right)
        self._share(one, other)
        self._share(other, one)
        if node.op in ORDERS:
            for part in (p for p in node.parts if p.op == "literal"):
                if operations.is_numeral(part.value):
                    self.faults.append(f"{_named(part)} is text. Write it without quotes.")
            self.doubts += contradictions([node], {}, left)

    def _share(self, name: Node, number: Node) -> None:
        """`second_opinion < 5` was meant as 5%, and would pass everything."""
        is_number = number.op == "literal" and kind_of(number.value) == NUMBER
        if is_number and name.op == "name" and name.value in SHARE_NAMES and number.value > 1:
            meant = _named(Node("literal", value=Fraction(number.value) / 100))
            found = self.faults if name.value == "second_opinion" else self.doubts
            found.append(f"{name.value} is from 0 to 1. For {_named(number)}%, write {meant}.")

    def _pair(self, one: Node, left: Shape, other: Node, right: Shape, lead: str = "") -> None:
        if left.kinds and right.kinds and not left.kinds & right.kinds:
            verb = "are" if lead else "is"
            self.faults.append(
                f"{lead}{_named(other)} {verb} {_either(right.kinds)} and {_named(one)} is "
                f"{_either(left.kinds)}, so they cannot be compared."
            )
            return
        for subject, shape, literal in ((one, left, other), (other, right, one)):
            is_value = literal.op == "literal" and isinstance(literal.value, str)
            if is_value and shape.choices and literal.value not in shape.choices:
                self.doubts.append(
                    f"{_named(subject)} is never {_named(literal)}. "
                    f"It is one of {one_line(', '.join(map(str, shape.choices)), 200)}."
                )

    def _expect(self, node: Node, shape: Shape, kinds: set[str], by: str) -> None:
        if shape.kinds and not shape.kinds & kinds:
            self.faults.append(
                f"{_named(node)} is {_either(shape.kinds)}, and {by} needs {_either(kinds)}."
            )


def _named(node: Node) -> str:
    if node.op == "literal" and isinstance(node.value, str):
        return f'"{one_line(node.value, 40)}"'
    if node.op == "literal":
        return "null" if node.value is None else str(operations.call("string", node.value))
    return ".".join(node.path) or (f"{node.value}()" if node.op == "call" else "a part of it")


def _either(kinds: set[str]) -> str:
    return " or ".join(sorted(kinds)) or "anything"
