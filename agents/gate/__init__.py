"""The gate between an agent and its tools.

A call goes `guarding` (the wrapper) -> `calls` (admit, run, record) -> `ledger` (the database).
Only `ledger` imports Django, so that users' graphs import and unit-test without it.
"""
