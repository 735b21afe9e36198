"""The log of what agents got wrong, and rules that would have caught it."""
