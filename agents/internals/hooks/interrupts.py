"""In a hosted run, `interrupt()` takes its answer from the database, as `ask` does.

LangGraph hands a node its answers by order, so a yes about one customer could delete another.
"""

import sys
from types import FrameType, FunctionType
from typing import Any

from langgraph import types
from pydantic import TypeAdapter

from agents.internals.hooks.approval_middleware import calls_asked_about
from agents.sdk.host import Interruption, ask_host, gate_if_open
from agents.sdk.visits import current_caller, may_pause

_native: Any = FunctionType(types.interrupt.__code__, vars(types))


def install() -> None:
    # Its code, since graphs have imported the function itself.
    types.interrupt.__code__ = _redirect.__code__


def slot_ids(namespace: str, count: int) -> list[str]:
    """LangGraph's own ids for a task's first interrupts."""
    return [types._interrupt_id(namespace, answered) for answered in range(count)]


def _redirect(value: Any, *, response_schema: Any = None) -> Any:
    from agents.internals.hooks.interrupts import interrupt  # this runs with LangGraph's globals

    return interrupt(value, response_schema)


def interrupt(value: Any, response_schema: Any) -> Any:
    gate = gate_if_open()
    if not (gate and gate.run_host and current_caller().visit.is_hosted):
        return _native(value, response_schema=response_schema)
    is_type = response_schema is not None and not isinstance(response_schema, dict)
    adapter: TypeAdapter[Any] | None = TypeAdapter(response_schema) if is_type else None
    frame: FrameType = sys._getframe(2)
    site = gate.site("interrupt")
    schema = adapter.json_schema() if adapter else response_schema
    asked = Interruption(value, schema, site, frame, calls_asked_about(frame, site.visit))
    with may_pause(site.caller):
        answer = ask_host(gate.run_host.interrupt, asked).result()
    return types._validate_resume(adapter, answer) if adapter else answer
