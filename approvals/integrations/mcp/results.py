"""What the model is told. Whatever did not run is an error, which needs to fit no schema."""

import json
from typing import Any

from approvals.core.actions.notes import reviewers_note
from approvals.models import Action, ActionStatus
from approvals.values.schemas import schema_errors
from approvals.values.text import as_text

Result = dict[str, Any]

PROTOCOL_ERROR = "protocolError"  # the one key of a result that is to be sent as a JSON-RPC error
_AGAIN = "Call it again with exactly the same arguments"


def error(text: str) -> Result:
    return {"content": [_block(text)], "isError": True}


def not_run(tool: str, cause: str) -> Result:
    return error(f"{tool} did not run. {cause}")


def waiting(tool: str, *, is_held: bool) -> Result:
    state = "is held by the kill switch" if is_held else "is waiting for a review"
    return error(
        f"Not run yet: {tool} {state}. {_AGAIN} to go on waiting, which opens no second review. "
        "It can run only during such a call."
    )


def running(tool: str) -> Result:
    return error(
        f"No result yet: {tool} has started, and its server has not answered. {_AGAIN}, within "
        "an hour, to get the result, which does not run it twice."
    )


def unknown(action: Action, cause: str) -> Result:
    text = (
        f"Outcome unknown: {action.tool} may or may not have run. {cause} A person has been asked "
        f"to find out. Do not try another way to the same effect. {_AGAIN}, within an hour, to "
        "get their finding."
    )
    return _with_reviewers_note(error(text), action)


def stopped(action: Action, reason: str) -> Result:
    text = (
        f"Outcome unknown: {action.tool} may or may not have run, and a person has stopped it "
        f"there. Do not try again. Reason: {action.run.reveal(reason)}"
    )
    return _with_reviewers_note(error(text), action)


def of_ended(action: Action, listed: dict[str, Any] | None) -> Result:
    """`listed` is the tool as its server lists it, if that is known."""
    schema = (listed or {}).get("outputSchema")
    if action.replay is not None:
        return _with_reviewers_note(json.loads(bytes(action.replay)), action, schema)
    if action.status in (ActionStatus.SUCCEEDED, ActionStatus.ANSWERED):
        return _with_reviewers_note(_in_place_of_a_result(action, schema), action, schema)
    return error(f"Rejected: {action.tool} did not run. Reason: {action.run.reveal(action.reason)}")


def with_note(result: Result, note: str) -> Result:
    if failure := result.get(PROTOCOL_ERROR):
        return {PROTOCOL_ERROR: failure | {"message": f"{failure['message']}\n\n{note}"}}
    return result | {"content": [*result["content"], _block(note)]}


def for_reviewers(result: Result) -> Any:
    """Its text, without the bytes of pictures and files."""
    if failure := result.get(PROTOCOL_ERROR):
        return failure["message"]
    blocks = (block.get("resource", block) for block in result["content"])
    texts = [b.get("text", f"({b.get('uri') or b.get('mimeType')})") for b in blocks]
    return "\n".join(texts) or result.get("structuredContent", "")


def _with_reviewers_note(
    result: Result, action: Action, schema: dict[str, Any] | None = None
) -> Result:
    reviews = action.reviews.all() if action.approved_at else ()
    if not (note := action.run.reveal(reviewers_note(action, reviews))):
        return result
    # Some clients show a model only the structured part.
    if isinstance(structured := result.get("structuredContent"), dict):
        noted = {"reviewer_note": note} | structured
        if not schema_errors(schema or {}, noted, "result"):
            result["structuredContent"] = noted
    return with_note(result, note)


def _in_place_of_a_result(action: Action, schema: dict[str, Any] | None) -> Result:
    """A client refuses a result that does not fit the tool's output schema."""
    answer = action.run.reveal(action.result)
    result: Result = {"content": [_block(as_text(answer))]}
    if schema is None:
        return result
    fields = [*schema.get("properties", ())]
    for structured in [answer, {fields[0]: answer}] if len(fields) == 1 else [answer]:
        if not schema_errors(schema, structured, "result"):
            return result | {"structuredContent": structured}
    if action.status == ActionStatus.SUCCEEDED:
        return error(f"{action.tool} ran, so do not call it again. {as_text(answer)}")
    return error(f"A reviewer answered in place of {action.tool}: {as_text(answer)}")


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
