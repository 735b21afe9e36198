"""Mail, chat channels, webhooks and the MCP gateway.

`audit.record` puts an event in the outbox. Later, a worker's dispatcher fans it out into one
delivery for each destination that wants it, and sends those from threads of its own.
"""
