"""Turn a workflow's node into the function that LangGraph calls."""

import ast
import inspect
import json
import traceback
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from agents.event_loop import run_async
from agents.workflows import llm
from agents.workflows.document import Node
from agents.workflows.source import Source
from agents.workflows.templates import State, compile_value
from approvals.values.changes import Path

Importer = Callable[[str], Any]
_OTHER_LANGUAGES = ("-- lua", "% prolog")


class WorkflowNode:
    def __init__(self, node: Node, source: Source, place: Path, find: Importer) -> None:
        self.node, self.source, self.place = node, source, place
        self.action: Any = None
        if (node.run is None) == (node.uses is None):
            raise source.error(place, f"The node {node.name} needs either run or uses.")
        if node.run is not None:
            if node.arguments:
                raise source.error((*place, "with"), "with goes with uses. run reads the state.")
            self.work = compile_block(node.run, source, (*place, "run"))
        else:
            self.action = self._find_action(str(node.uses).strip(), find)
            self.arguments = compile_value(node.arguments, source, (*place, "with"))
            self.work = self._call_action

    def function(self, *, raise_exceptions: bool) -> Callable[[State], State]:
        def run(state: State) -> State:
            try:
                # A copy, since changing the state in place would not survive a pause.
                return self._updates(self.work(deepcopy(state)))
            except GraphBubbleUp:
                raise  # a pause
            except Exception as error:
                cause = f"The node {self.node.name} failed. {type(error).__name__}: {error}"
                if raise_exceptions:
                    raise self.source.error_at(self._line_of(error), cause) from error
                return {"error": cause}

        return run

    def _find_action(self, uses: str, find: Importer) -> Any:
        place = (*self.place, "uses")
        if ":" not in uses and uses != "llm.call":
            cause = f"The action {uses!r} is not supported. Use llm.call or module:function."
            raise self.source.error(place, cause)
        try:
            action = llm.call if uses == "llm.call" else find(uses)
        except (Exception, SystemExit) as error:
            raise self.source.error(place, f"{uses} cannot be imported. {error}") from error
        if not (callable(action) or isinstance(action, BaseTool)):
            raise self.source.error(place, f"{uses} is not a function.")
        if inspect.isfunction(action):
            try:
                inspect.signature(action).bind(**self.node.arguments)
            except TypeError as error:
                cause = f"with does not fit {uses}: {error}."
                raise self.source.error((*self.place, "with"), cause) from None
        return action

    def _call_action(self, state: State) -> Any:
        action, arguments = self.action, self.arguments(state)
        if not isinstance(action, BaseTool):
            result = action(**arguments)
        elif getattr(action, "func", True) is None:
            result = action.ainvoke(arguments)
        else:
            result = action.invoke(arguments)
        return run_async(result) if inspect.iscoroutine(result) else result

    def _updates(self, result: Any) -> State:
        if self.node.output:
            return {self.node.output: result}
        if result is None or (isinstance(result, dict) and all(type(k) is str for k in result)):
            return result or {}
        if self.action:
            return {"result": result}  # failing now would hide that the action has run
        raise TypeError("Return a dict of state updates with text keys, or give it an output.")

    def _line_of(self, error: Exception) -> int | None:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self.source.path)]
        return lines[-1] if lines else self.source.yaml.line_of(self.place)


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
