"""Read the code around an `interrupt()`, to offer only answers that it understands."""
