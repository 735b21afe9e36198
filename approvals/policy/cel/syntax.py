"""Parse an expression into a tree, and say what it reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import lark

MAX_LENGTH = 2_000
MAX_NESTING = 20
MAX_DEPTH = 100

_GRAMMAR = r'''
?start: choice
?choice: either | either "?" either ":" choice
?either: both ("||" both)*
?both: relation ("&&" relation)*
?relation: sum | relation COMPARISON sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product FACTOR unary -> binary
?unary: member | (NOT | MINUS) unary
?member: primary
    | member "." NAME -> field
    | member "." NAME "(" _items? ")" -> method
    | member "[" choice "]" -> index
?primary: "(" choice ")"
    | NAME -> name
    | NAME "(" _items? ")" -> function
    | "[" _items? "]" -> list
    | "{" (_pair ("," _pair)* ","?)? "}" -> object
    | NUMBER -> number
    | TEXT -> text
_items: choice ("," choice)* ","?
_pair: choice ":" choice

COMPARISON: /[=!<>]=|[<>]|in\b/
PLUS: "+"
MINUS: "-"
NOT: "!"
FACTOR: /[*\/%]/
NAME: /[_a-zA-Z][_a-zA-Z0-9]*/
NUMBER: /0x[0-9a-fA-F]+[uU]?|[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]{1,3}|[uU])?/
TEXT.2: /[rR](?:"""[\s\S]*?"""|'{3}[\s\S]*?'{3}|"[^"\n]*"|'[^'\n]*')/
    | /"""(?:\\.|[^\\])*?"""|'{3}(?:\\.|[^\\])*?'{3}/
    | /"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/
%ignore /[ \t\r\n\f]+|\/\/[^\n]*/
'''

LOOPS = ("all", "exists", "exists_one", "existsOne", "map", "filter")
_WORDS = {"true": True, "false": False, "null": None}
_ESCAPE = re.compile(
    r"\\([xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5}|[0-3][0-7]{2}|.)"
)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_HABITS = {
    r"[“”‘’]": 'Use straight quotes: "text".',  # noqa: RUF001
    r"(?i)\b(?:and|or|not)\b": "Write && for and, || for or, and ! for not.",
    r"(?<![=!<>])=(?!=)": "Write == to compare.",
    r"[$€£¥]": "Write amounts without a currency sign.",
    r"(?<!\[)\b\d+,\d": "Write numbers like 1200.50, without a comma.",
    r"\d\s*%\s*(?:$|[&|)])": "Write a share as a number from 0 to 1, such as 0.05.",
}


class ExpressionError(ValueError):
    pass


@dataclass(frozen=True)
class Node:
    """`args.amount > 5` is Node(">", (Node("field", (Node("name", (), "args"),), "amount"), …)).

    `op` is an operator, a function, a loop, or literal, name, field, index, list or object.
    `value` is a literal's value, or the name of a variable, a field or a loop's variable.
    """

    op: str
    parts: tuple["Node", ...] = ()
    value: Any = None

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def path(self) -> tuple[str, ...]:
        """`args.address.city` as its three names. Empty for anything but a variable or a field."""
        if self.op == "field":
            return (*of, self.value) if (of := self.parts[0].path) else ()
        return (self.value,) if self.op == "name" else ()

    @property
    def variables(self) -> set[str]:
        if self.op in LOOPS:
            over, *body = self.parts
            return over.variables | set().union(*(n.variables for n in body)) - {self.value}
        own = {self.value} if self.op == "name" else set()
        return own.union(*(part.variables for part in self.parts))

    @property
    def conjuncts(self) -> list["Node"]:
        """The conditions that must all hold."""
        return [c for part in self.parts for c in part.conjuncts] if self.op == "&&" else [self]


@lru_cache(maxsize=2048)
def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"An expression may have at most {MAX_LENGTH} characters.")
    code, depth = _QUOTED.sub("", source), 0
    for character in code:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise ExpressionError(f"An expression may nest at most {MAX_NESTING} brackets.")
    try:
        tree: Any = _parser().parse(source)
    except lark.UnexpectedInput as error:
        line = f"line {error.line}, " if "\n" in source else ""
        advice = next(
            (advice for habit, advice in _HABITS.items() if re.search(habit, code)),
            "Look for a missing value, quote or bracket.",
        )
        raise ExpressionError(
            f"The expression does not parse at {line}character {error.column}. {advice}"
        ) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        if not (level := [part for node in level for part in node.parts]):
            root: Node = tree
            return root
    raise ExpressionError(f"An expression may chain at most {MAX_DEPTH} operations.")


def reads(source: str, name: str) -> bool:
    return name in source and name in _parse_leniently(source).variables


def arguments_read(source: str) -> set[str]:
    paths = (node.path for node in _parse_leniently(source).walk())
    return {path[1] for path in paths if len(path) == 2 and path[0] == "args"}


def texts_compared_with(source: str, name: str) -> set[str]:
    """As in `tool == "a"` or `tool in ["a", "b"]`."""
    tests = (node for node in _parse_leniently(source).walk() if node.op in ("==", "!=", "in"))
    about = (test for test in tests if any(part.path == (name,) for part in test.parts))
    sides = (n for test in about for p in test.parts for n in (p.parts if p.op == "list" else [p]))
    return {node.value for node in sides if node.op == "literal" and type(node.value) is str} - {""}


def has_loop(source: str) -> bool:
    return any(node.op in LOOPS for node in _parse_leniently(source).walk())


def _parse_leniently(source: str) -> Node:
    """What does not parse reads nothing. Evaluating it says why."""
    try:
        return parse(source)
    except ExpressionError:
        return Node("literal")


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Nodes())


@lark.v_args(inline=True)
class _Nodes(lark.Transformer[lark.Token, Node]):
    def choice(self, *parts: Node) -> Node:
        return Node("?", parts)

    def either(self, *parts: Node) -> Node:
        return Node("||", parts)

    def both(self, *parts: Node) -> Node:
        return Node("&&", parts)

    def binary(self, left: Node, op: str, right: Node) -> Node:
        return Node(str(op), (left, right))

    def unary(self, op: str, part: Node) -> Node:
        if op == "-" and type(part.value) in (int, Fraction):
            return Node("literal", value=-part.value)
        return Node("!" if op == "!" else "negate", (part,))

    def field(self, of: Node, name: str) -> Node:
        return Node("field", (of,), str(name))

    def index(self, of: Node, key: Node) -> Node:
        is_name = key.op == "literal" and isinstance(key.value, str)
        return self.field(of, key.value) if is_name else Node("index", (of, key))

    def method(self, of: Node, name: str, *parts: Node) -> Node:
        if name not in LOOPS:
            return self.function(name, of, *parts)
        if len(parts) not in ((2, 3) if name == "map" else (2,)) or parts[0].op != "name":
            raise ExpressionError(f"Write it like args.items.{name}(item, item.price < 10).")
        return Node(str(name), (of, *parts[1:]), parts[0].value)

    def function(self, name: str, *parts: Node) -> Node:
        if name != "has":
            return Node("call", parts, str(name))
        if [part.op for part in parts] != ["field"]:
            raise ExpressionError("Write it like has(args.cc).")
        return Node("has", parts)

    def name(self, name: str) -> Node:
        return Node("literal", (), _WORDS[name]) if name in _WORDS else Node("name", (), str(name))

    def list(self, *parts: Node) -> Node:
        return Node("list", parts)

    def object(self, *parts: Node) -> Node:
        return Node("object", parts)

    def number(self, written: str) -> Node:
        digits = written.rstrip("uU")
        number = Fraction(int(digits, 16) if digits.startswith("0x") else digits)
        return Node("literal", value=int(number) if number.denominator == 1 else number)

    def text(self, written: str) -> Node:
        quoted = written.lstrip("rR")
        quotes = 3 if quoted[:3] == quoted[0] * 3 else 1
        text = quoted[quotes:-quotes]
        return Node("literal", value=_ESCAPE.sub(_unescape, text) if quoted == written else text)


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    if len(code) > 1:
        return chr(min(int(code, 8) if code.isdigit() else int(code[1:], 16), 0x10FFFF))
    if code not in _ESCAPED:
        raise ExpressionError(f"In quotes, write a backslash twice: \\\\{code}.")
    return _ESCAPED[code]
