"""Find the source of a running frame, and the call that it is making, without running any of it."""

import ast
import inspect
from collections.abc import Iterator
from functools import lru_cache, partial
from importlib.util import decode_source
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Source:
    def __init__(self, content: bytes) -> None:
        text = decode_source(content)
        self.lines = text.split("\n")
        self.tree = ast.parse(text)
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }
        self.codes = set(_codes_in(compile(text, "<source>", "exec", dont_inherit=True)))
        # By their end: Python moves the start of a method call that spans lines.
        self._calls = {
            (node.end_lineno, node.end_col_offset): node
            for node in self.parents
            if isinstance(node, ast.Call)
        }

    def call_in_progress(self, frame: FrameType) -> ast.Call | None:
        positions = islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
        _, line, _, column = next(positions)
        return self._calls.get((line, column))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function_of(self, node: ast.AST) -> ast.AST | None:
        return next((each for each in self.ancestors(node) if isinstance(each, FUNCTIONS)), None)

    def constant(self, node: ast.expr, frame: FrameType) -> Any:
        """A literal, or a module constant that is one. Raises ValueError for anything else."""
        match node:
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return tuple(self.constant(item, frame) for item in items)
            case ast.Call(ast.Name("frozenset" | "set" | "tuple"), [items], []):
                if isinstance(found := self.constant(items, frame), tuple):
                    return found
            case ast.Name(name):
                return self._module_constant(name, frame)
            case ast.Constant() | ast.UnaryOp():
                if _is_scalar(found := ast.literal_eval(node)):
                    return found
        raise ValueError("Not a constant.")

    def _module_constant(self, name: str, frame: FrameType) -> Any:
        # Only what the source spells out: a value from the environment may be a password.
        match [self.parents[node] for node in bindings(name, self.tree)]:
            case [ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) as statement]:
                if statement in self.tree.body:
                    written = self.constant(value, frame)
                    if _is_still(written, frame.f_globals.get(name)):
                        return written
        raise ValueError("Not a constant.")


def source_of(frame: FrameType) -> Source | None:
    """None if there is no file, or if it has changed since the frame's code was loaded."""
    path = Path(frame.f_code.co_filename)
    try:
        source = _parsed(path.read_bytes()) if path.is_file() else None
    except (OSError, SyntaxError, ValueError):
        return None
    # Code objects are equal when their instructions, constants, names and positions are.
    return source if source and frame.f_code in source.codes else None


def code_called_by(call: ast.Call, frame: FrameType) -> CodeType | None:
    """None unless it calls a Python function directly, unlike `any(map(confirm, items))`."""
    called = _looked_up(call.func, frame)
    if type(called) is partial:
        called = called.func
    if type(called) in (MethodType, staticmethod, classmethod):
        called = called.__func__
    return called.__code__ if type(called) is FunctionType else None


def bindings(name: str, scope: ast.AST) -> list[ast.AST]:
    """Everything that gives the name a value or another scope, in nested functions too."""
    return [node for node in ast.walk(scope) if name in _names_bound_by(node)]


def _names_bound_by(node: ast.AST) -> list[str | None]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.Global(names) | ast.Nonlocal(names):
            return list(names)
        case ast.alias(name, other_name):
            return [other_name or name.partition(".")[0]]
    return [getattr(node, "name", None), getattr(node, "rest", None)]


def _looked_up(node: ast.expr, frame: FrameType) -> Any:
    match node:
        case ast.Name(name):
            local = frame.f_locals if frame.f_code.co_flags & inspect.CO_OPTIMIZED else {}
            return local[name] if name in local else frame.f_globals.get(name)
        case ast.Attribute(owner, name):
            return inspect.getattr_static(_looked_up(owner, frame), name, None)
    return None


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (str, bool, int)


def _is_still(written: Any, live: Any) -> bool:
    if not isinstance(written, tuple):
        return type(live) is type(written) and bool(live == written)
    is_plain = type(live) in (tuple, list, set, frozenset) and all(map(_is_scalar, live))
    return is_plain and set(live) == set(written)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


@lru_cache(maxsize=32)
def _parsed(content: bytes) -> Source:
    return Source(content)
