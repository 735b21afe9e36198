"""Calls of a sub-agent with checkpointer=True share its checkpoints. Each resumes only its own.

In a node that is resuming, it would take an earlier call's end for its own and ignore its input.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from agents.checkpoints.running import running_graph, running_settings

_SETTING, _MARK = "__hitl_caller", "hitl_caller"


def name_the_caller(key: str, action: str | None) -> None:
    running_settings()[_SETTING] = key, action, running_graph()


def mark_for(config: RunnableConfig) -> dict[str, str]:
    key, *_ = config["configurable"].get(_SETTING, (None,))
    return {_MARK: key} if key else {}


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
    own = list(saver.list(place, filter={_MARK: key}, limit=1))
    # Release 0.1 marked them with the action around them, and outside any action not at all.
    own = own or list(saver.list(place, filter={_MARK: action} if action else None, limit=1))
    own = [saved for saved in own if _is_of(saved, (key, action), settings["checkpoint_map"][""])]
    settings["__pregel_resuming"] = bool(own)
    return own[0] if own else None


def _is_of(saved: CheckpointTuple, marks: tuple[str, str | None], step: str) -> bool:
    return saved.metadata.get(_MARK) in marks and saved.metadata["parents"].get("") == step
