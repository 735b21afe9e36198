"""Replay history under a policy. Only `stored` and `export` read the database."""
