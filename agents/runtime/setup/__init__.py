"""What a graph is given for a run: its config, context, user and stores."""
