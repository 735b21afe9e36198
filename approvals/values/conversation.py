"""Find the conversation in a graph's input or state."""

from dataclasses import dataclass
from typing import Any

from approvals.values.text import as_text, one_line

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_KNOWN_ROLES = {"user", "assistant", "system", "tool"}


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    name: str = ""
    calls: tuple[dict[str, Any], ...] = ()
    call_id: str = ""
    failed: bool = False


def conversation_in(state: Any) -> list[Message]:
    """The list under `messages`, or else the first list that reads as messages."""
    if not isinstance(state, dict):
        return _messages(state)
    if isinstance(state.get("messages"), str):
        return [Message("user", state["messages"])]
    return next(filter(None, map(_messages, [state.get("messages"), *state.values()])), [])


def opening_line(input: Any) -> str:
    """A title for a run, from its input."""
    asked = [message.text for message in conversation_in(input) if message.role == "user"]
    if not asked and isinstance(input, dict):
        # Other keys may turn out to be secret, which is not known until a tool is called.
        keys = ("request", "question", "query", "task", "topic", "ticket", "message", "title")
        asked = [input[key] for key in keys if isinstance(input.get(key), str)][:1]
    return one_line(asked[-1], 2_000) if asked else ""


def unanswered_calls(value: Any) -> list[list[Any]]:
    messages = _messages(value)
    answered = {(index, m.call_id) for index, m in enumerate(messages) if m.role == "tool"}
    latest_answer = {call_id: index for index, call_id in sorted(answered)}
    return [
        [call.get("id"), call.get("name"), call.get("args")]
        for index, message in enumerate(messages)
        for call in message.calls
        if latest_answer.get(str(call.get("id")), -1) < index
    ]


def _messages(value: Any) -> list[Message]:
    if not isinstance(value, list):
        return []
    return [message for item in value if (message := _message(item))]


def _message(item: Any) -> Message | None:
    if isinstance(item, list) and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    if not isinstance(item, dict) or "content" not in item:
        return None
    role = str(item.get("role") or item.get("type"))
    role = _ROLES.get(role, role)
    if role not in _KNOWN_ROLES:
        return None
    calls = item.get("tool_calls")
    return Message(
        role=role,
        text=_text(item["content"]),
        name=str(item.get("name") or ""),
        calls=tuple(c for c in calls if isinstance(c, dict)) if isinstance(calls, list) else (),
        call_id=str(item.get("tool_call_id") or ""),
        failed=item.get("status") == "error",
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, dict) and "type" in content:
        if content["type"] in ("tool_use", "tool_call", "function_call"):
            return ""
        return as_text(content["text"]) if "text" in content else f"[{content['type']}]"
    return "" if content is None else as_text(content)
