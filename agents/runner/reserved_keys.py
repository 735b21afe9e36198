"""The keys of `configurable` that belong to LangGraph or to this site."""

_IDS = ("thread_id", "thread_ts", "run_id", "graph_id", "assistant_id")
_PREFIXES = ("__", "checkpoint_", "langgraph_", "hitl_")


def is_reserved(key: str) -> bool:
    return key in _IDS or key.startswith(_PREFIXES)
