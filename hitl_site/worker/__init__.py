"""What a worker does besides running graphs."""
