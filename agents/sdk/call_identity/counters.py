"""Find the attributes that a class only adds to, such as `self.requests += 1`.

A client that every run shares changes those all day. Its code never reads them, so they cannot
change what a call does, and must not make the call look new.
"""

import ast
import inspect
import textwrap
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Number

ADDING = ("append", "extend", "add")


@dataclass(frozen=True)
class SelfUses:
    only_added_to: frozenset[str] = frozenset()
    # Attributes that are used only through their own methods, and whose tallies are unread too.
    only_called: frozenset[str] = frozenset()

    def is_tally(self, name: str, value: object) -> bool:
        return name in self.only_added_to and isinstance(value, Number | list | set | deque)


@lru_cache(maxsize=1_000)
def self_uses(classes: tuple[type, ...]) -> SelfUses:
    """Nothing, where there is no source or `self` is passed on to other code."""
    uses: defaultdict[str, set[str]] = defaultdict(set)
    try:
        for cls in classes:
            for attribute, use in _uses_in(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
                uses[attribute].add(use)
    except (OSError, TypeError, SyntaxError):
        return SelfUses()
    if uses.keys() & {"", "__dict__"}:
        return SelfUses()
    return SelfUses(
        frozenset(name for name, found in uses.items() if found - {"set"} == {"added to"}),
        frozenset(name for name, found in uses.items() if found - {"set"} == {"called"}),
    )


def _uses_in(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each attribute of `self` with how it is used. An empty name stands for the whole."""
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            is_method = isinstance(parents[node], ast.ClassDef) and node.args.args
            if is_method and node.args.args[0].arg not in ("self", "cls"):
                yield "", "read"
        elif isinstance(node, ast.Name) and node.id == "self":
            above = parents[node]
            if isinstance(above, ast.Attribute):
                yield above.attr, _use_of(above, parents)
            else:
                yield "", "read"


def _use_of(attribute: ast.Attribute, parents: dict[ast.AST, ast.AST]) -> str:
    above = parents[attribute]
    if isinstance(attribute.ctx, ast.Store):
        return "added to" if isinstance(above, ast.AugAssign) else "set"
    if isinstance(above, ast.Attribute) and getattr(call := parents[above], "func", None) is above:
        is_statement = isinstance(parents[call], ast.Expr)
        return "added to" if above.attr in ADDING and is_statement else "called"
    return "read"
