"""What `hitl_site.sdk` exports, and what runs inside a graph's own code.

Nothing here imports Django, so users' graphs import and unit-test without it. A guarded call goes
from `guard` to `calls`, which asks a `Host`: `agents.runtime.gate` in a run, `testing` in a test.
"""
