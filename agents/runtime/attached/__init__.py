"""Graphs that run on another LangGraph server, and whose pauses are reviewed here."""
