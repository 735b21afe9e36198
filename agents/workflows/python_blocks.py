"""Compile the body of a `run` block, so that its errors carry the lines of the YAML file."""

import ast
import inspect
import json
from collections.abc import Callable
from typing import Any

from agents.workflows.source import Source
from agents.workflows.templates import State
from approvals.values.changes import Path

_OTHER_LANGUAGES = ("-- lua", "% prolog")


def compile_block(code: str, source: Source, place: Path) -> Callable[[State], Any]:
    first_line = source.first_line_of_text(place, code)
    if code.lstrip().casefold().startswith(_OTHER_LANGUAGES):
        raise source.error_at(first_line, "Lua and Prolog are not supported. Write Python.")
    module: Any = ast.parse("def run(state): pass")
    try:
        body = ast.parse("\n" * (first_line - 1) + code).body
        module.body[0].body = body or module.body[0].body
        compiled = compile(module, str(source.path), "exec")
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None), getattr(error, "msg", error)
        raise source.error_at(line or first_line, f"Not valid Python: {cause}.") from None
    namespace: dict[str, Any] = {"json": json, "__name__": source.path.stem}
    exec(compiled, namespace)
    function: Callable[[State], Any] = namespace["run"]
    if inspect.isgeneratorfunction(function):
        raise source.error_at(first_line, "A run block returns its updates. It cannot yield.")
    return function
