"""Django's admin, laid out by task. Pages here only show and ask: services make the changes."""
