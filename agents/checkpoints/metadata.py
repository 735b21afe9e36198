"""Keep what a caller sent out of checkpoints' metadata.

LangGraph copies each plain value of `configurable` there. It would store a token in clear, and
fail on a value that jsonb refuses.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig

from agents.checkpoints.savers import Saver
from agents.runner.reserved_keys import is_reserved


class WithoutSentValues(Saver):
    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        given = config["configurable"]
        sent = {key for key in given if not is_reserved(key) or key.startswith("langgraph_auth")}
        kept = config.copy()
        kept["configurable"] = {k: v for k, v in given.items() if k not in sent}
        kept["metadata"] = {k: v for k, v in config.get("metadata", {}).items() if k not in sent}
        return super().put(kept, *args, **kwargs)
