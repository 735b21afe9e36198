"""The first migration names this, and a released migration is never edited."""

Secrets = dict
