"""Claude Code's PreToolUse hook. `hitl_hook` runs it, and blocks the call if it raises."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hitl_client.arguments import shown
from hitl_client.client import Client
from hitl_client.errors import ActionRejected
from hitl_client.plain_json import as_text, same

TRANSCRIPT_BYTES = 8_000_000  # read from its end


def respond(client: Client, stdin: bytes) -> dict[str, Any]:
    event = _event(stdin)
    tool, args = event["tool_name"], shown(event["tool_name"], event["tool_input"])
    review = client._review(
        tool,
        args,
        session=event.get("session_id"),
        messages=_conversation(event.get("transcript_path")),
        details={name: event[name] for name in ("cwd", "agent_type") if name in event},
    )
    review.exchange.reports = False  # this hook never learns the outcome
    try:
        action = review.decide()
        if not action.is_ours:
            answer = as_text(review.without_running(action).result)
            return _decision("deny", f"{tool} did not run. A reviewer answered instead: {answer}")
    except ActionRejected as rejected:
        return _decision("deny", str(rejected))
    edit = {} if same(action.args, args) else {"updatedInput": action.args}
    note = {"additionalContext": action.note} if action.note else {}
    return _decision("allow", "Approved in HITL Review.", **edit, **note)


def _decision(decision: str, reason: str, **more: Any) -> dict[str, Any]:
    verdict = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict, **more}}


def _event(stdin: bytes) -> dict[str, Any]:
    try:
        event = json.loads(stdin)
    except ValueError as error:
        raise ValueError(f"Standard input is not JSON: {error}") from None
    match event:
        case {"hook_event_name": name} if name != "PreToolUse":
            raise ValueError(f"This is a hook for PreToolUse, not for {name}.")
        case {"tool_name": str(), "tool_input": dict()}:
            return dict(event)
    raise ValueError("Standard input must be an object with tool_name and tool_input.")


def _conversation(path: Any) -> list[Any]:
    """A transcript that cannot be read is no reason to block: a new session may have none."""
    lines: list[bytes] = []
    with suppress(OSError, ValueError, RuntimeError):
        if isinstance(path, str) and (file := Path(path).expanduser()).is_file():
            with file.open("rb") as transcript:
                transcript.seek(max(0, file.stat().st_size - TRANSCRIPT_BYTES))
                lines = transcript.read().splitlines()
    messages = []
    for line in lines:
        with suppress(ValueError, RecursionError):  # the first and last may be partial
            match json.loads(line.decode("utf-8-sig", "replace")):
                case {"message": {"role": role, "content": content}}:
                    messages.append({"role": role, "content": content})
    return messages
