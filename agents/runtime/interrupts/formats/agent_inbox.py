"""Agent Inbox requests, alone or in a list."""

from typing import Any

from agents.runtime.interrupts.formats.base import Asked, Item, Outcome, approval
from approvals.models import Rejection

_VERDICTS = {
    "allow_accept": "approve",
    "allow_edit": "edit",
    "allow_respond": "answer",
    "allow_ignore": "reject",
}


def read(value: Any, schema: Any) -> list[Item]:
    return [
        approval(
            request["action_request"]["action"],
            request["action_request"].get("args") or {},
            (verdict for flag, verdict in _VERDICTS.items() if request["config"].get(flag)),
            request.get("description"),
            rejection=Rejection.WITHOUT_REASON,  # `ignore` has no place for one
        )
        for request in (value if isinstance(value, list) else [value])
    ]


def reply(outcomes: list[Outcome]) -> Any:
    return [_response(outcome) for outcome in outcomes]


def ask(call: Asked) -> dict[str, Any]:
    return {
        "action_request": {"action": call.tool, "args": call.args},
        "config": {flag: verdict in call.verdicts for flag, verdict in _VERDICTS.items()},
        "description": call.description,
    }


def outcome_in(response: Any) -> Outcome | None:
    match response:
        case {"type": "accept" | "edit", "args": {"action": str(tool), "args": dict(args)}}:
            return Outcome("edit", tool, args)  # which changes nothing, if they are the same
        case {"type": "accept"} if not response.get("args"):
            return Outcome("approve")
        case {"type": "response", "args": content}:
            return Outcome("answer", content=content)
        case {"type": "ignore"}:
            return Outcome("reject")
    return None


def _response(outcome: Outcome) -> dict[str, Any]:
    call = {"action": outcome.tool, "args": outcome.args}
    responses: dict[str, dict[str, Any]] = {
        "approve": {"type": "accept", "args": call},
        "edit": {"type": "edit", "args": call},
        "answer": {"type": "response", "args": outcome.content},
        "reject": {"type": "ignore", "args": None},
    }
    return responses[outcome.verdict]
