"""Work out where in a run a call is made, so that a replayed node meets the same action."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from langchain_core.runnables import ensure_config

from agents.gate.host import Gate, Permit, Place

_enclosing: ContextVar[Permit | None] = ContextVar("hitl_enclosing_action", default=None)


def tool_call_id(gate: Gate) -> str | None:
    """The model's id for the tool call that we are inside, if any."""
    return gate.call_ids.get(_enclosing_run())


def tool_name(gate: Gate) -> str | None:
    return gate.tool_names.get(_enclosing_run())


def _enclosing_run() -> UUID | None:
    return getattr(ensure_config().get("callbacks"), "parent_run_id", None)


def scope_of(namespace: str, outer_key: str | None, call_id: str | None, name: str) -> str:
    """Paused runs have this stored, so it must never change.

    The namespace holds the task's id, which is needed because models reuse call ids between turns.
    """
    scope = json.dumps([namespace, outer_key, call_id, name])
    return hashlib.sha256(scope.encode()).hexdigest()[:32]


def here(gate: Gate, name: str) -> Place:
    settings = ensure_config().get("configurable", {})
    execution = getattr(settings.get("__pregel_runtime"), "execution_info", None)
    outer = _enclosing.get()
    namespace = settings.get("checkpoint_ns", "")
    checkpoints, task = settings.get("checkpoint_map", {}), settings.get("__pregel_task_id", "")
    return Place(
        scope=scope_of(namespace, outer.key if outer else None, tool_call_id(gate), name),
        namespace=namespace,
        task=task,
        checkpoint=checkpoints.get("", "") if settings.get("__pregel_checkpointer") else "",
        checkpoints=dict(checkpoints),
        attempt=(
            task,
            execution and (execution.node_first_attempt_time, execution.node_attempt),
            outer and (outer.key, outer.attempt),
        ),
        tool_retries=gate.retries.get(_enclosing_run(), 0),
        escaped=gate.escapes.around(namespace),
    )


@contextmanager
def inside(permit: Permit) -> Iterator[None]:
    """Calls that a tool makes are counted apart, since a replay skips them along with it."""
    token = _enclosing.set(permit)
    try:
        yield
    finally:
        _enclosing.reset(token)
