"""Find the conversation in an input or a state, in LangChain's, OpenAI's or Anthropic's form."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from approvals.values.attachments import Attachment, attachment_in, without_base64
from approvals.values.strict_json import parse_json
from approvals.values.text import as_text, one_line

_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_KNOWN_ROLES = {"user", "assistant", "system", "tool"}
# Taken for the names of secrets, these would hide every message.
OWN_KEYS = frozenset({"role", "content", "text", "type", "id", "name", "args", "data", "output"})
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")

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
    other_blocks: tuple[Any, ...] = ()  # of kinds that `text` only names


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


def is_left_out(item: Any) -> bool:
    """Whether an item of a conversation's list says something, and is read as no message."""
    return not (_messages([item]) or _type_of(item) in _THOUGHTS)


def _messages(value: Any) -> list[Message]:
    if not isinstance(value, list):
        return []
    items = (each for item in value for each in _in_common_form(item))
    messages, tools = [], dict[str, str]()
    for message in filter(None, map(_message, items)):
        tools |= {str(call["id"]): str(call["name"] or "") for call in message.calls}
        is_unnamed = not message.name and message.call_id in tools
        messages.append(replace(message, name=tools[message.call_id]) if is_unnamed else message)
    return messages


def _type_of(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None


def _in_common_form(item: Any) -> Iterator[Any]:
    """With a role, content and `tool_calls`. One of Anthropic's messages may hold many results."""
    match item:
        case [role, content]:
            yield {"role": role, "content": content}
        case {"type": "function_call"}:
            yield {"role": "assistant", "content": "", "tool_calls": [item]}
        case {"type": "function_call_output", "output": output}:
            yield {"role": "tool", "content": output, "tool_call_id": item.get("call_id")}
        case {"content": list(blocks)} if "tool_result" in map(_type_of, blocks):
            for result in (block for block in blocks if _type_of(block) == "tool_result"):
                yield {
                    "role": "tool",
                    "content": result.get("content"),
                    "tool_call_id": result.get("tool_use_id"),
                    "status": "error" if result.get("is_error") else "",
                }
            if rest := [block for block in blocks if _type_of(block) != "tool_result"]:
                yield {**item, "content": rest}
        case {"role": "assistant", "tool_calls": list()}:
            yield {"content": "", **item}
        case _:
            yield item


def _call(given: dict[str, Any]) -> dict[str, Any]:
    named = given["function"] if isinstance(given.get("function"), dict) else given
    args = next((named[key] for key in ("args", "arguments", "input") if key in named), None)
    if isinstance(args, str):
        with suppress(ValueError):
            args = parse_json(args)
    return {"id": given.get("call_id") or given.get("id"), "name": named.get("name"), "args": args}


def _message(item: Any) -> Message | None:
    if not isinstance(item, dict) or "content" not in item:
        return None
    role = str(item.get("role") or item.get("type"))
    role = _ROLES.get(role, role)
    if role not in _KNOWN_ROLES:
        return None
    blocks = item["content"] if isinstance(item["content"], list) else []
    calls = item.get("tool_calls") or [b for b in blocks if _type_of(b) in _CALL_BLOCKS]
    parts = _parts(item["content"])
    named = (block for block in blocks if _type_of(block) and f"[{block['type']}]" in parts)
    seen = {part.data for part in parts if isinstance(part, Attachment)}
    results = _result_attachments(item) if role == "tool" else []
    shown = (*parts, *(each for each in results if each.data not in seen))
    return Message(
        role=role,
        text=_text(parts),
        name=str(item.get("name") or ""),
        calls=tuple(_call(c) for c in calls if isinstance(c, dict))
        if isinstance(calls, list)
        else (),
        call_id=str(item.get("tool_call_id") or ""),
        failed=item.get("status") == "error",
        parts=shown if any(isinstance(part, Attachment) for part in shown) else (),
        other_blocks=tuple(block for block in named if block["type"] not in _THOUGHTS),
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
    if block["type"] in _CALL_BLOCKS:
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


def briefs_in(state: Any, parent: Any) -> set[str]:
    """What a sub-agent was given as a user's words, and no person has said to its parent."""
    said, given = (
        {message.text for message in conversation_in(each) if message.role == "user"}
        for each in (parent, state)
    )
    return given - said if said else set()
