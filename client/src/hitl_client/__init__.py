"""Put an agent's tool calls to a HITL Review site before they run."""

from hitl_client.client import Client
from hitl_client.errors import ActionRejected, SiteError, UnreviewableTool

__all__ = ["ActionRejected", "Client", "SiteError", "UnreviewableTool"]
