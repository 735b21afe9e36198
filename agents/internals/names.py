"""Keys and channel names that LangGraph uses and does not export.

This module imports nothing of LangGraph's, so that any layer can use it.
"""

import re

# In a config's `configurable`, while a graph runs.
TASK_ID, RUNTIME = "__pregel_task_id", "__pregel_runtime"
SEND, READ, RESUMING = "__pregel_send", "__pregel_read", "__pregel_resuming"
# Ours, in a config's metadata and so in each checkpoint's: the id of the run that wrote it.
RUN_KEY = "hitl_run"

# Channels that LangGraph writes itself.
INTERRUPT, ERROR, ERROR_HANDLED = "__interrupt__", "__error__", "__error_source_node__"
SENDS, ROUTE_TO = "__pregel_tasks", "branch:to:"
WHOLE_STATE = "__root__"  # the one channel of a graph whose state is a plain dict

# How the path of a task starts, if an edge led to it rather than a `Send` or a call of a @task.
NODE_PATH = "~__pregel_pull"
# In a checkpoint's metadata: each delta channel's updates and steps since its last snapshot.
DELTA_COUNTERS = "counters_since_delta_snapshot"

# A `Command(update=...)` is filed under this task, on the checkpoint that it resumes.
NO_TASK = "00000000-0000-0000-0000-000000000000"


def holds_state(channel: str) -> bool:
    return channel == WHOLE_STATE or not channel.startswith(("__", "branch:", "join:"))


def lies_in(namespace: str, task: str) -> bool:
    """A subgraph with checkpointer=True drops the ids of the tasks above it."""
    return f"{namespace}|".startswith((f"{task}|", re.sub(r":[^|]*", "", f"{task}|")))
