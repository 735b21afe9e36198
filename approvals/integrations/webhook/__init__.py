"""Signed webhooks, as Standard Webhooks describes."""
