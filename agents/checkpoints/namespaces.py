import re


def lies_in(namespace: str, task: str) -> bool:
    """A subgraph with checkpointer=True drops the ids of the tasks above it."""
    return f"{namespace}|".startswith((f"{task}|", re.sub(r":[^|]*", "", f"{task}|")))
