"""List what one function does with the answer that a call returns to it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, Literal

from agents.runtime.interrupts.asking_code.running_source import Source, bindings
from approvals.values.answers import CONVERSIONS

# A "guard" only keeps a later test from failing, as in `answer and answer.lower() == "yes"`.
Kind = Literal["truth", "guard", "compared", "logged", "passed", "text", "returned", "unclear"]

_LOGGING = {"print", "debug", "info", "warning", "error"}
_NOT_TEXT = {"isinstance", "type", "hasattr", "getattr", "int", "float", "Decimal", "loads", "dict"}
_NOT_TEXT |= {"list", "set", "tuple", "any", "all", "eval", "model_validate", "validate_python"}
_TEXT_METHODS = {"title", "capitalize", "replace", "split", "splitlines", "encode"}
_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


@dataclass(frozen=True)
class Part:
    """What an expression holds: the answer or one key of it, perhaps converted."""

    key: str | None = None
    is_required: bool = False
    has_default: bool = False
    conversions: tuple[str, ...] = ()
    variable: str = ""


@dataclass(frozen=True)
class Use:
    kind: Kind
    part: Part
    node: ast.AST
    # For "compared": the values, and whether the code raises near by, as it may for all others.
    values: tuple[Any, ...] = ()
    raises: bool = False
    # Shared by comparisons that lead to one branch: `answer == "y" or answer == "yes"`.
    test: ast.AST | None = None
    # For "passed": the key or name that it is stored under, and whether a test of it comes first.
    destination: str = ""
    follows_test: bool = False


@dataclass(frozen=True)
class UseFinder:
    source: Source
    frame: FrameType

    def uses(self, node: ast.AST, part: Part) -> Iterator[Use]:
        """Every use of the node's value, followed through variables."""
        parent = self.source.parents[node]
        match parent:
            case _ if _is_test(node, parent):
                yield Use("truth", part, node)
            case ast.Expr():
                pass
            case ast.Return() | ast.Lambda():
                yield Use("returned", part, node)
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
                yield from self._assigned(parent, part)
            case ast.BoolOp():
                yield from self._combined(node, parent, part)
            case ast.Compare():
                yield self._compared(node, parent, part)
            case ast.Match(cases=cases):
                yield from (use for c in cases for use in self._matched(c.pattern, parent, part))
            case ast.Subscript(value, key, ast.Load()) if value is node:
                yield from self._key_read(parent, key, replace(part, is_required=True))
            case ast.Attribute():
                yield from self._method_called(parent, part)
            case _:
                yield from self._passed(node, parent, part)

    def _assigned(
        self, statement: ast.Assign | ast.AnnAssign | ast.NamedExpr, part: Part
    ) -> Iterator[Use]:
        if isinstance(statement, ast.NamedExpr):
            yield from self.uses(statement, part)
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        for target in targets:
            match target:
                case ast.Name():
                    yield from self._variable(target, statement, replace(part, variable=target.id))
                case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
                    yield self._stored(statement, part, name)
                case _:
                    yield Use("unclear", part, statement)

    def _variable(self, target: ast.Name, statement: ast.AST, part: Part) -> Iterator[Use]:
        function = self.source.function_of(target)
        if function is None or self._is_reassigned(target, function):
            yield Use("unclear", part, statement)
            return
        loops = {n for n in self.source.ancestors(target) if isinstance(n, ast.While | ast.For)}
        for node in ast.walk(function):
            match node:
                case ast.Name(target.id, ast.Load()):
                    is_in_loop = not loops.isdisjoint(self.source.ancestors(node))
                    if self.source.function_of(node) is not function:
                        yield Use("unclear", part, node)
                    elif is_in_loop or node.lineno >= target.lineno:
                        yield from self.uses(node, part)

    def _is_reassigned(self, target: ast.Name, function: ast.AST) -> bool:
        """A starting value, such as `answer = None` above a loop, does not count."""
        for node in bindings(target.id, function):
            match self.source.parents[node]:
                case _ if node is target:
                    pass
                case ast.Assign(value=ast.Constant()) | ast.AnnAssign(value=ast.Constant() | None):
                    if getattr(node, "lineno", 0) >= target.lineno:
                        return True
                case _:
                    return True
        return False

    def _combined(self, node: ast.AST, both: ast.BoolOp, part: Part) -> Iterator[Use]:
        match both:
            case ast.BoolOp(ast.Or(), [first, ast.Constant("" | False | None) | ast.Dict([])]) if (
                first is node
            ):
                yield from self.uses(both, replace(part, has_default=True))
            case ast.BoolOp(ast.And(), [first, *rest]) if first is node and _mention(rest, node):
                yield Use("guard", part, node)
            case _ if all(use.kind == "truth" for use in self.uses(both, part)):
                yield Use("truth", part, node)
            case ast.BoolOp(ast.Or()) if part.key is not None:
                yield Use("text", replace(part, has_default=True), node)
            case _:
                yield Use("unclear", part, node)

    def _compared(self, node: ast.AST, comparison: ast.Compare, part: Part) -> Use:
        other = comparison.comparators[0] if comparison.left is node else comparison.left
        try:
            value = self.source.constant(other, self.frame)
        except ValueError:
            return Use("unclear", part, node)
        match comparison.ops, value:
            case [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], None:
                return Use("guard", part, node)
            case [ast.Is() | ast.IsNot()], bool():
                return self._comparison(node, part, (value,))
            case [ast.Eq() | ast.NotEq()], str() | int():
                return self._comparison(node, part, (value,))
            case [ast.In() | ast.NotIn()], tuple() if comparison.left is node:
                return self._comparison(node, part, value)
        return Use("unclear", part, node)

    def _comparison(self, node: ast.AST, part: Part, values: tuple[Any, ...]) -> Use:
        statement = next(n for n in self.source.ancestors(node) if isinstance(n, ast.stmt))
        near = [*ast.walk(statement), *self._siblings(statement)[1][:1]]
        raises = any(isinstance(each, ast.Raise | ast.Assert) for each in near)
        values = tuple(value for value in values if value is not None)
        is_plain = bool(values) and not any(isinstance(value, tuple) for value in values)
        test = node if isinstance(node, ast.pattern) else self.source.parents[node]
        match test, self.source.parents[test]:
            case ast.Compare(ops=[ast.Eq() | ast.Is() | ast.In()]), ast.BoolOp(ast.Or()) as either:
                test = either
        return Use("compared" if is_plain else "unclear", part, node, values, raises, test)

    def _matched(self, pattern: ast.pattern, match: ast.Match, part: Part) -> Iterator[Use]:
        match pattern:
            case _ if any(case.guard for case in match.cases):
                yield Use("unclear", part, pattern)
            case ast.MatchAs(None, None) | ast.MatchSingleton(None):
                pass
            case ast.MatchMapping([ast.Constant(str(key))], [inner], None) if part.key is None:
                yield from self._matched(inner, match, replace(part, key=key, is_required=True))
            case _:
                options = pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]
                yield self._comparison(pattern, part, tuple(map(_pattern_value, options)))

    def _key_read(self, read: ast.AST, key: ast.expr, part: Part) -> Iterator[Use]:
        try:
            name = self.source.constant(key, self.frame)
        except ValueError:
            name = None
        if isinstance(name, str) and part.key is None and not part.conversions:
            yield from self.uses(read, replace(part, key=name, variable=""))
        else:
            yield Use("unclear", part, read)

    def _method_called(self, method: ast.Attribute, part: Part) -> Iterator[Use]:
        call = self.source.parents[method]
        match method.attr, call:
            case "get", ast.Call(called, [key, *default], []) if called is method:
                yield from self._key_read(call, key, replace(part, has_default=bool(default)))
            case name, ast.Call(called, [], []) if called is method and name in CONVERSIONS:
                yield from self.uses(call, replace(part, conversions=(*part.conversions, name)))
            case name, ast.Call(called) if called is method and name in _TEXT_METHODS:
                yield self._made_into(call, Use("text", part, call))
            case _:
                yield Use("unclear", part, method)

    def _passed(self, node: ast.AST, parent: ast.AST, part: Part) -> Iterator[Use]:
        match parent:
            case ast.UnaryOp(ast.Not()):
                match self.source.parents[parent]:
                    case ast.BoolOp(ast.Or(), [first, *rest]) if first is parent:
                        yield Use("guard" if _mention(rest, node) else "truth", part, node)
                    case _:
                        yield Use("truth", part, node)
            case ast.Call(ast.Name("bool"), [_], []):
                yield Use("truth", part, node)
            case ast.Call(ast.Name("str"), [_], []):
                yield from self.uses(parent, replace(part, conversions=(*part.conversions, "str")))
            case _ if self._is_logged(node):
                yield Use("logged", part, node)
            case _:
                yield self._handed_over(node, parent, part)

    def _handed_over(self, node: ast.AST, parent: ast.AST, part: Part) -> Use:
        match parent:
            case ast.Dict(keys, values) if node in values:
                match keys[values.index(node)]:
                    case ast.Constant(str(name)):
                        return self._stored(node, part, name)
            case ast.keyword(str(name)):
                return self._made_into(self.source.parents[parent], self._stored(node, part, name))
            case ast.Call(called) if called is not node:
                return self._made_into(parent, self._stored(node, part, ""))
            case ast.List() | ast.Tuple() | ast.IfExp() | ast.FormattedValue():
                return self._made_into(parent, self._stored(node, part, ""))
            case ast.BinOp(op=ast.Add()) | ast.AugAssign(op=ast.Add()):
                return self._made_into(parent, Use("text", part, node))
        return Use("unclear", part, node)

    def _made_into(self, result: ast.AST, use: Use) -> Use:
        """The use, unless its result decides something, as in `if is_yes(answer)`."""
        if isinstance(result, ast.stmt):
            return use
        later = {each.kind for each in self.uses(result, use.part)}
        is_tested = not later.isdisjoint({"truth", "guard", "compared"})
        is_tested |= isinstance(self.source.parents[result], ast.Compare)
        return (
            replace(use, kind="unclear") if is_tested or _name_called(result) in _NOT_TEXT else use
        )

    def _stored(self, node: ast.AST, part: Part, destination: str) -> Use:
        tests: list[ast.AST] = []
        for each in (node, *self.source.ancestors(node)):
            if isinstance(each, ast.If | ast.IfExp | ast.While):
                tests.append(each.test)
            earlier = (s for s in self._siblings(each)[0] if isinstance(s, ast.If | ast.While))
            tests += [s.test for s in earlier if _may_leave(s)]
        follows_test = _mention(tests, ast.Name(part.variable))
        return Use("passed", part, node, destination=destination, follows_test=follows_test)

    def _is_logged(self, node: ast.AST) -> bool:
        for each in self.source.ancestors(node):
            if not isinstance(each, ast.FormattedValue | ast.JoinedStr):
                is_statement = isinstance(self.source.parents.get(each), ast.Expr)
                return is_statement and _name_called(each) in _LOGGING
        return False

    def _siblings(self, node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
        """The statements of its block that come before it, and those after."""
        for name in ("body", "orelse", "finalbody"):
            block = getattr(self.source.parents.get(node), name, None)
            if isinstance(block, list) and node in block:
                return block[: block.index(node)], block[block.index(node) + 1 :]
        return [], []


def _is_test(node: ast.AST, parent: ast.AST) -> bool:
    if isinstance(parent, ast.comprehension):
        return node in parent.ifs
    return isinstance(parent, ast.If | ast.While | ast.IfExp | ast.Assert) and parent.test is node


def _may_leave(statement: ast.If | ast.While) -> bool:
    return isinstance(statement, ast.While) or any(
        isinstance(each, _EXITS) for each in ast.walk(statement)
    )


def _mention(nodes: list[Any], read: ast.AST) -> bool:
    """Whether any of them reads the same variable, or key, again."""
    if isinstance(read, ast.NamedExpr):
        read = read.target
    inside = [each for node in nodes for each in ast.walk(node) if type(each) is type(read)]
    return ast.unparse(read) in map(ast.unparse, inside)


def _name_called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def _pattern_value(pattern: ast.pattern) -> Any:
    """An empty tuple for a pattern that is not a literal."""
    match pattern:
        case ast.MatchSingleton(value):
            return value
        case ast.MatchValue(ast.Constant(str() | int() as literal)):
            return literal
    return ()
