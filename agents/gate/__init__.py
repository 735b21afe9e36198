"""The gate between an agent and its tools.

A call goes `guarding` (the wrapper) -> `calls` (admit, run, record) -> `ledger` (the database).
A paused node runs again from its top, and `journal` then tells its calls from new ones.
Only those last two import Django, so that users' graphs import and unit-test without it.
"""
