"""The gate in a real run: `journal` recognises a call, and `tool_calls` lets it run once."""
