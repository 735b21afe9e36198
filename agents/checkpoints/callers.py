"""Calls of a sub-agent with checkpointer=True share its checkpoints. Each resumes only its own.

In a node that is resuming, it would take an earlier call's end for its own and ignore its input.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from agents.checkpoints.running import running_graph, running_settings

_SETTING, _MARK = "__hitl_caller", "hitl_caller"


def name_the_caller(key: str) -> None:
    running_settings()[_SETTING] = key, running_graph()


def mark_for(config: RunnableConfig) -> dict[str, str]:
    key, _ = config["configurable"].get(_SETTING, (None, None))
    return {_MARK: key} if key else {}


def resume_own_checkpoint(
    saver: BaseCheckpointSaver[str], config: RunnableConfig, graph: Any
) -> CheckpointTuple | None:
    settings = config["configurable"]
    key, called = settings.get(_SETTING, (None, None))
    if key is None or called is not graph:  # the graphs inside it inherit the setting
        return None
    place = {name: settings[name] for name in ("thread_id", "checkpoint_ns")}
    own = list(saver.list({"configurable": place}, filter={_MARK: key}, limit=1))
    settings["__pregel_resuming"] = bool(own)
    return own[0] if own else None
