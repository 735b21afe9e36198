"""What `hitl prune` removes, and what it keeps."""
