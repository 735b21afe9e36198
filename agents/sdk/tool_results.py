"""What a model reads after a person has had a say in its tool call."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from agents.sdk.plain_json import to_json
from approvals.values.text import as_text


def refusal(tool: str, call_id: str, reason: str) -> ToolMessage:
    text = f"Rejected: {tool} did not run. Reason: {reason}"
    return ToolMessage(text, tool_call_id=call_id, name=tool, status="error")


def with_note(result: Any, note: str) -> Any:
    if not note:
        return result
    if isinstance(result, ToolMessage):
        return result.model_copy(update={"content": with_note(result.content, note)})
    if isinstance(result, Command):
        if not isinstance(result.update, dict) or "messages" not in result.update:
            return result
        messages = [
            with_note(message, note) if isinstance(message, ToolMessage) else message
            for message in result.update["messages"]
        ]
        return replace(result, update=result.update | {"messages": messages})
    if isinstance(result, list) and any(isinstance(i, Command | ToolMessage) for i in result):
        return [with_note(item, note) for item in result]
    if isinstance(result, list) and result and all(map(_is_content_block, result)):
        return [*result, {"type": "text", "text": note}]
    return f"{as_text(to_json(result))}\n\n{note}"


def _is_content_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in ("text", "image", "image_url", "file")
