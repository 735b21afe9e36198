"""Which graph is starting to run, and which of its checkpoints it should resume.

A node or a tool may call any graph, even one that it has just built, so only the stack knows which.

Calls of a sub-agent with checkpointer=True share its checkpoints. In a node that is resuming, the
second call would take the first one's end for its own and ignore its input. So each checkpoint is
marked with its caller, and a call resumes only its own.
"""

import inspect
from collections.abc import Iterator
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop

from agents.internals.names import RESUMING

Graph = Pregel[Any, Any, Any, Any]

_SETTING, CALLER_MARK = "__hitl_caller", "hitl_caller"


def running_graph() -> Graph | None:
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


def name_the_caller(key: str, action: str | None) -> None:
    running_settings()[_SETTING] = key, action, running_graph()


def mark_for(config: RunnableConfig) -> dict[str, str]:
    key, *_ = config["configurable"].get(_SETTING, (None,))
    return {CALLER_MARK: key} if key else {}


def resume_own_checkpoint(
    saver: BaseCheckpointSaver[str], config: RunnableConfig, graph: Any
) -> CheckpointTuple | None:
    settings = config["configurable"]
    key, action, called = settings.get(_SETTING, (None, None, None))
    if key is None or called is not graph:  # the graphs inside it inherit the setting
        return None
    place: RunnableConfig = {
        "configurable": {name: settings[name] for name in ("thread_id", "checkpoint_ns")}
    }
    own = list(saver.list(place, filter={CALLER_MARK: key}, limit=1))
    # Release 0.1 marked them with the action around them, and outside any action not at all.
    own = own or list(saver.list(place, filter={CALLER_MARK: action} if action else None, limit=1))
    own = [saved for saved in own if _is_of(saved, (key, action), settings["checkpoint_map"][""])]
    settings[RESUMING] = bool(own)
    return own[0] if own else None


def _is_of(saved: CheckpointTuple, marks: tuple[str, str | None], step: str) -> bool:
    return saved.metadata.get(CALLER_MARK) in marks and saved.metadata["parents"].get("") == step


class _NothingToSave:
    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        return iter(())


# With durability="sync", LangGraph waits for a save even in a subgraph that has no checkpointer,
# and fails on the missing attribute.
cast(Any, PregelLoop)._put_checkpoint_fut = _NothingToSave()
