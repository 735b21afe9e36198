"""The Django project and the `hitl` command. Only `hitl_site.sdk` is public."""

import os

# LangGraph reads this on import. Without it, a checkpoint can construct any class.
os.environ.setdefault("LANGGRAPH_STRICT_MSGPACK", "true")
