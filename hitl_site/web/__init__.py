"""What `hitl serve` puts around Django, so that a caller can wait without a thread."""
