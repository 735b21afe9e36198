"""LangGraph's storage, and the lock that gives a thread to one worker at a time."""
