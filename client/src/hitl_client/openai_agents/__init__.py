"""An adapter for the OpenAI Agents SDK."""

from hitl_client.openai_agents.pauses import Pauses
from hitl_client.openai_agents.reviewed_agents import reviewed

__all__ = ["Pauses", "reviewed"]
