"""Workflows written in YAML, and conversations held through a graph's state."""
