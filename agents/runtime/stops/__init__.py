"""What is done between two calls of a graph: breakpoints, state edits and conversations."""
