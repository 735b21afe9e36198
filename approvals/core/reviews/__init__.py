"""What waits for a person: `lifecycle` opens a review, and `decisions` takes the votes on it."""
