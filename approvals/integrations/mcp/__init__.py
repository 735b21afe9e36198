"""The MCP gateway: other servers' tools, behind the policy.

`gateway` checks the caller, `endpoint` speaks the protocol, and `upstream` reaches the server.
`tool_calls` takes a call from start to end, and `joining` is its half in the database.
"""
