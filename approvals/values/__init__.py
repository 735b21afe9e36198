"""Pure helpers for the JSON and text that agents and people hand us."""
