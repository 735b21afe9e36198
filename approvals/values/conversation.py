"""Find the conversation in a graph's input or state."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from approvals.values.attachments import Attachment, attachment_in, without_base64
from approvals.values.strict_json import parse_json
from approvals.values.text import as_text, one_line

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_KNOWN_ROLES = {"user", "assistant", "system", "tool"}

Part = str | Attachment


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    name: str = ""
    calls: tuple[dict[str, Any], ...] = ()
    call_id: str = ""
    failed: bool = False
    # Its text and attachments in order, if it has any attachment. `text` only names them.
    parts: tuple[Part, ...] = ()


def conversation_in(state: Any) -> list[Message]:
    """The list under `messages`, or else the first list that reads as messages."""
    if not isinstance(state, dict):
        return _messages(state)
    if isinstance(state.get("messages"), str):
        return _messages([["user", state["messages"]]])
    return next(filter(None, map(_messages, [state.get("messages"), *state.values()])), [])


def opening_line(input: Any) -> str:
    """A title for a run, from its input."""
    asked = [message.text for message in conversation_in(input) if message.role == "user"]
    if not asked and isinstance(input, dict):
        # Other keys may turn out to be secret, which is not known until a tool is called.
        keys = ("request", "question", "query", "task", "topic", "ticket", "message", "title")
        asked = [input[key] for key in keys if isinstance(input.get(key), str)][:1]
    return one_line(without_base64(asked[-1]), 2_000) if asked else ""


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
    parts = _parts(item["content"])
    seen = {part.data for part in parts if isinstance(part, Attachment)}
    results = _result_attachments(item) if role == "tool" else []
    shown = (*parts, *(each for each in results if each.data not in seen))
    return Message(
        role=role,
        text=_text(parts),
        name=str(item.get("name") or ""),
        calls=tuple(c for c in calls if isinstance(c, dict)) if isinstance(calls, list) else (),
        call_id=str(item.get("tool_call_id") or ""),
        failed=item.get("status") == "error",
        parts=shown if any(isinstance(part, Attachment) for part in shown) else (),
    )


def _text(parts: list[Part]) -> str:
    return "\n".join(part if isinstance(part, str) else f"[{part.title}]" for part in parts)


def _parts(content: Any) -> list[Part]:
    if isinstance(content, list):
        return [part for item in content for part in _parts(item) if part]
    if isinstance(content, dict) and "type" in content:
        return _block_parts(content)
    if attachment := attachment_in(content):
        return [attachment]
    return [] if content in (None, "") else [as_text(without_base64(content))]


def _block_parts(block: dict[str, Any]) -> list[Part]:
    if block["type"] in ("tool_use", "tool_call", "function_call"):
        return []
    if "text" in block:
        return [as_text(without_base64(block["text"]))]
    match block:
        case {"source": {"type": "text", "data": str(text)}} | {"resource": {"text": str(text)}}:
            return [without_base64(text)]
    if attachment := attachment_in(block):
        return [attachment]
    return [f"[{block['type']}]", *_attachments(block.get("content"))]


def _attachments(blocks: Any) -> list[Attachment]:
    if isinstance(blocks, dict):
        blocks = blocks.get("content", [blocks])
    if not isinstance(blocks, list):
        return []
    found = (attachment_in(block) for block in blocks if isinstance(block, dict))
    return [attachment for attachment in found if attachment and attachment.data]


def _result_attachments(result: dict[str, Any]) -> list[Attachment]:
    """An MCP tool's pictures may be in its message's artifact, or in JSON text."""
    found, content = _attachments(result.get("artifact")), result["content"]
    if isinstance(content, str) and content.startswith(("[", "{")) and '"type"' in content:
        with suppress(ValueError):
            found += _attachments(parse_json(content))
    return found
