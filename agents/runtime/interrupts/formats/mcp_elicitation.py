"""What an MCP server asks in the middle of a tool call, as `langchain.mcp` passes it on."""

from typing import Any

from agents.runtime.interrupts.formats.base import Item, Outcome
from approvals.core.reviews.lifecycle import ReviewRequest
from approvals.models import Rejection, ReviewKind

_DONE = "It is done"


def read(value: Any, schema: Any) -> list[Item]:
    if value["type"] != "mcp_elicitation":
        return []
    return [Item(_question(request), name=request["key"]) for request in value["requests"]]


def reply(outcomes: list[Outcome]) -> Any:
    return {"responses": {outcome.tool: _response(outcome) for outcome in outcomes}}


def _question(request: dict[str, Any]) -> ReviewRequest:
    prompt, form = request["message"], request.get("requested_schema") or {}
    asked: dict[str, Any] = {"schema": form}
    if request.get("mode") == "url":
        prompt, asked = f"{prompt}\n\n{request['url']}", {"choices": [_DONE]}
    elif not form.get("properties"):
        asked = {"choices": [{}], "buttons": {"Accept": {}}}
    return ReviewRequest(
        ReviewKind.QUESTION, prompt=prompt, rejection=Rejection.WITHOUT_REASON, **asked
    )


def _response(outcome: Outcome) -> dict[str, Any]:
    if outcome.verdict == "reject":
        return {"action": "decline"}
    return {"action": "accept"} | ({} if outcome.content == _DONE else {"content": outcome.content})
