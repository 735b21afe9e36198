"""What is learned from past decisions. None of it can approve an action."""
