"""The built-in action `llm.call`."""

import os
from typing import Any

from django.conf import settings
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import ensure_config

from approvals.models.accounts import TERMINAL_SUFFIX
from approvals.values.text import as_text


class ModelUnavailable(Exception):
    pass


def call(
    messages: list[dict[str, Any]],
    model: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    conversation = _conversation(messages)
    name = (model or os.environ.get("HITL_MODEL", "")).strip()
    if not (name or _is_a_trial()):
        raise ModelUnavailable("llm.call has no model. Give it one, or set HITL_MODEL.")
    if not name:
        return _result(AIMessage(f"[offline model] {conversation[-1].text}"))
    given = {"temperature": temperature, "max_tokens": max_tokens, "timeout": timeout}
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    try:
        chat = init_chat_model(name, **options)
    except Exception as error:  # each provider has its own error for a missing key
        raise ModelUnavailable(f"The model {name} cannot be used. {error}") from error
    return _result(chat.invoke(conversation))


def _is_a_trial() -> bool:
    """Trying a workflow out needs no model. Any other run must not act on an echo."""
    user = ensure_config()["configurable"].get("langgraph_auth_user", {})
    return bool(settings.HITL_EXAMPLES or user.get("account", "").endswith(TERMINAL_SUFFIX))


def _conversation(messages: Any) -> list[BaseMessage]:
    if not (
        isinstance(messages, list)
        and messages
        and all(isinstance(item, dict) and {"role", "content"} <= item.keys() for item in messages)
    ):
        raise ValueError("llm.call takes messages such as [{role: user, content: Hello}].")
    return convert_to_messages([item | {"content": as_text(item["content"])} for item in messages])


def _result(reply: AIMessage) -> dict[str, Any]:
    counts: dict[str, Any] = dict(reply.usage_metadata or {})
    usage = {
        "prompt_tokens": counts.get("input_tokens", 0),
        "completion_tokens": counts.get("output_tokens", 0),
        "total_tokens": counts.get("total_tokens", 0),
    }
    return {"content": str(reply.text), "usage": usage}
