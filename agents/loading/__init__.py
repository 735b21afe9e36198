"""Find the agents that `langgraph.json` lists, import them, and read what they are made of."""
