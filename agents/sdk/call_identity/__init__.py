"""What tells one call from another when a paused node runs again. Start at `digests`."""
