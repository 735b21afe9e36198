"""Work out an expression for one call.

Nobody can know whether a tool takes "CEO@corp.com" for "ceo@corp.com". So a comparison that turns
on letter case or outer spaces raises `TurnsOnCase`, and the caller takes the stricter reading.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from fractions import Fraction
from functools import partial
from typing import Any

from approvals.policy.cel import operations
from approvals.policy.cel.operations import BOOL, LIST, NUMBER, TEXT, kind_of
from approvals.policy.cel.syntax import LOOPS, ExpressionError, Node, parse

MOST_STEPS = 1_000_000

Variables = Mapping[str, Any]

_NULL = Node("literal", value=None)
_NAMES_IN_ANY_CASE = {("agent",), ("tags",)}
_ABSENT = {
    "learned_risk": "the action has no learned risk",
    "second_opinion": "the action has no second opinion",
    "cost": "its cost is not known in the site's currency",
    "agent": "the policy does not list the caller's account for this agent",
}


class Doubt(Enum):
    """Which comparisons raise `TurnsOnCase`. The rest are exact."""

    NONE = auto()
    PERSON = auto()  # those of on_behalf_of
    ALL = auto()


class TurnsOnCase(ExpressionError):
    def __init__(self, what: str) -> None:
        super().__init__(f"it turns on the letter case or outer spaces of {what}")


def evaluate(source: str, variables: Variables, doubt: Doubt = Doubt.ALL) -> Any:
    """A number that was worked out, and is not whole, comes back as a Decimal."""
    result = value_of(parse(source), variables, doubt)
    if isinstance(result, Fraction):
        return int(result) if result.denominator == 1 else operations.as_decimal(result)
    return result


def matches(source: str, variables: Variables, doubt: Doubt = Doubt.ALL) -> bool:
    return _truth(value_of(parse(source), variables, doubt))


def may_match(source: str, known: Variables) -> bool:
    """False only if the known variables alone rule a match out."""
    try:
        return matches(source, known, Doubt.NONE)
    except ExpressionError:
        return True


def value_of(node: Node, variables: Variables, doubt: Doubt = Doubt.NONE) -> Any:
    return _Evaluation(doubt).of(node, variables)


class _Evaluation:
    def __init__(self, doubt: Doubt) -> None:
        self.doubt, self.steps = doubt, 0

    def of(self, node: Node, names: Variables) -> Any:
        op, parts = node.op, node.parts
        if op == "literal":
            return node.value
        if op == "name":
            if node.value not in names:
                raise ExpressionError(_ABSENT.get(node.value, f"{node.value} is not known"))
            return names[node.value]
        if op in ("&&", "||"):
            return _settled(op == "||", (partial(self.of, part, names) for part in parts))
        if op == "?":
            return self.of(parts[1] if _truth(self.of(parts[0], names)) else parts[2], names)
        if op == "has":
            holder = self.of(parts[0].parts[0], names)
            return holder is not None and _fields(holder).get(parts[0].value) is not None
        if op in LOOPS:
            return self._loop(node, names)
        return self._apply(node, [self.of(part, names) for part in parts])

    def _apply(self, node: Node, values: list[Any]) -> Any:
        match node.op, values:
            case "field", [holder]:
                return _field(holder, node.value)
            case "index", [holder, key]:
                return _item(holder, key)
            case "list", _:
                return values
            case "object", _ if all(kind_of(key) in (TEXT, NUMBER, BOOL) for key in values[::2]):
                return dict(zip(values[::2], values[1::2], strict=True))
            case "object", _:
                raise ExpressionError("a key must be text or a number")
            case "!", [value]:
                return not _truth(value)
            case "negate", [value]:
                return operations.calculate("-", 0, value)
            case "call", _:
                return self._call(node, values)
            case (("+" | "-" | "*" | "/" | "%"), [left, right]):
                return operations.calculate(node.op, left, right)
        return self._compare(node, *values)

    def _compare(self, node: Node, left: Any, right: Any) -> bool:
        if node.op in operations.ORDERS:
            return operations.in_order(node.op, left, right)
        # Null is an argument that was left out, so only a test that names null can settle it.
        is_null = left is None or (right is None and node.op != "in")
        if is_null and not any(part == _NULL for part in node.walk()):
            raise ExpressionError("an argument that it compares is null")
        same_text = self._test_of_texts(node, operator.eq, _equal_in_any_case)
        if node.op != "in":
            return operations.equal(left, right, same_text) == (node.op == "==")
        items = list(self._items(right))
        if node.parts[1].op == "list":  # such as [true, "true", 1], which allows for each kind
            items = [item for item in items if kind_of(item) == kind_of(left)] or items
        return _settled(True, (partial(operations.equal, left, item, same_text) for item in items))

    def _call(self, node: Node, values: list[Any]) -> Any:
        result = operations.call(node.value, *values)
        if not isinstance(result, bool):
            return result
        return self._test_of_texts(node, lambda *_: result, partial(_in_any_case, node))(*values)

    def _test_of_texts(
        self, node: Node, exactly: Callable[..., bool], in_any_case: Callable[..., bool]
    ) -> Callable[[str, str], bool]:
        if any(part.path in _NAMES_IN_ANY_CASE for part in node.parts):
            return in_any_case
        has_settled_case = any((p.op, p.value) == ("call", "lowerAscii") for p in node.parts)
        if self.doubt == Doubt.NONE or has_settled_case:
            return exactly
        if self.doubt == Doubt.PERSON and "on_behalf_of" not in node.variables:
            return exactly

        def test(left: str, right: str) -> bool:
            if (result := exactly(left, right)) != in_any_case(left, right):
                paths = filter(None, (part.path for part in node.parts))
                raise TurnsOnCase(".".join(next(paths, ["a text"])))
            return result

        return test

    def _loop(self, node: Node, names: Variables) -> Any:
        over, test, *rest = node.parts
        scopes = ({**names, node.value: item} for item in self._items(self.of(over, names)))
        if node.op in ("all", "exists"):
            return _settled(node.op == "exists", (partial(self.of, test, s) for s in scopes))
        if node.op == "map" and not rest:
            return [self.of(test, scope) for scope in scopes]
        passing = [scope for scope in scopes if _truth(self.of(test, scope))]
        if node.op == "map":
            return [self.of(rest[0], scope) for scope in passing]
        return (
            [scope[node.value] for scope in passing] if node.op == "filter" else len(passing) == 1
        )

    def _items(self, value: Any) -> Iterator[Any]:
        """A list's items, or an object's keys."""
        if kind_of(value) != LIST and not isinstance(value, Mapping):
            raise ExpressionError(f"{kind_of(value)} is not a list")
        for item in value:
            self.steps += 1
            if self.steps > MOST_STEPS:
                raise ExpressionError(f"it would look at over {MOST_STEPS:,} items")
            yield item


def _settled(by: bool, tests: Iterable[Callable[[], Any]]) -> bool:
    """One false settles &&, and one true settles ||, even if another operand is an error."""
    failure: ExpressionError | None = None
    for test in tests:
        try:
            if _truth(test()) is by:
                return by
        except ExpressionError as error:
            if failure is None or isinstance(failure, TurnsOnCase):
                failure = error
    if failure:
        raise failure
    return not by


def _truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ExpressionError(f"it gives {kind_of(value)} where true or false is needed")
    return value


def _fields(holder: Any) -> Mapping[Any, Any]:
    if not isinstance(holder, Mapping):
        raise ExpressionError(f"{kind_of(holder)} has no fields")
    return holder


def _field(holder: Any, name: str) -> Any:
    if name not in _fields(holder):
        raise ExpressionError(f"the call has no {name[:80]!r}")
    return holder[name]


def _item(holder: Any, key: Any) -> Any:
    if kind_of(key) not in (TEXT, NUMBER, BOOL):
        raise ExpressionError("a key must be text or a number")
    if kind_of(holder) == LIST and kind_of(key) == NUMBER:
        if key != int(key) or not 0 <= key < len(holder):
            raise ExpressionError("a list has no such item")
        return holder[int(key)]
    if key not in _fields(holder):  # it is not quoted, since it may come from a secret
        raise ExpressionError("it looks up a key that is not there")
    return holder[key]


def _equal_in_any_case(left: str, right: str) -> bool:
    return left.strip().casefold() == right.strip().casefold()


def _in_any_case(function: Node, text: str, part: str) -> bool:
    """Whether it holds for the text as it is, or in another case, or without its outer spaces."""
    if function.value == "matches":
        part = f"(?i){part}"  # a pattern that starts with (?-i) takes that back
    else:
        text, part = text.casefold(), part.casefold()
    return any(operations.call(function.value, each, part) for each in {text, text.strip()})
