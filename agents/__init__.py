"""Runs LangGraph graphs. Not public: import from `hitl_site.sdk`."""
