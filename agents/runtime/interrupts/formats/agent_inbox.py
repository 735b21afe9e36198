"""Agent Inbox requests, alone or in a list."""

from typing import Any

from agents.runtime.interrupts.formats.base import Item, Outcome, approval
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


def _response(outcome: Outcome) -> dict[str, Any]:
    call = {"action": outcome.tool, "args": outcome.args}
    responses: dict[str, dict[str, Any]] = {
        "approve": {"type": "accept", "args": call},
        "edit": {"type": "edit", "args": call},
        "answer": {"type": "response", "args": outcome.content},
        "reject": {"type": "ignore", "args": None},
    }
    return responses[outcome.verdict]
