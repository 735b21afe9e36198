"""What `hitl run` and `hitl resume` show and ask."""
