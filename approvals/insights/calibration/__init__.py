"""Which reviews are worth a person's time, what gets through, and what to change."""
