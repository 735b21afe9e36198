"""Turn the pauses that a graph raises by itself into reviews, and decisions into replies."""
