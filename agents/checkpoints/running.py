"""The graph that is setting itself up to run.

Only the stack knows: a node or a tool may call any graph, even one that it has just built.
"""

import inspect
from typing import Any

from langgraph.pregel import Pregel


def running_graph() -> Pregel[Any, Any, Any, Any] | None:
    return _locals_of_stream().get("self")


def running_settings() -> dict[str, Any]:
    """Its own copy of `configurable`, whichever way the config reached it."""
    settings: dict[str, Any] = _locals_of_stream()["config"]["configurable"]
    return settings


def _locals_of_stream() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame and frame.f_code not in (Pregel.stream.__code__, Pregel.astream.__code__):
        frame = frame.f_back
    return frame.f_locals if frame else {}
