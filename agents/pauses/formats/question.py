"""Any other interrupt is a question."""

from typing import Any

from agents.pauses.formats.base import Item, Outcome
from approvals.services.reviews.lifecycle import ReviewRequest

# The three ways in which graphs commonly expect a yes or a no.
READY_ANSWERS = {
    "Yes": True,
    "No": False,
    "Approve": {"approved": True},
    "Decline": {"approved": False},
    "Say “approve”": "approve",
    "Say “reject”": "reject",
}


def read(value: Any, schema: Any) -> list[Item]:
    fields = value if isinstance(value, dict) else {"question": value}
    text = _first(fields, str, "banner", "question", "message")
    choices = _first(fields, list, "resume_choices", "choices", "options")
    buttons = None if choices or schema else READY_ANSWERS
    if labelled := _values_by_label(choices or []):
        buttons, choices = labelled, list(labelled.values())
    request = ReviewRequest(kind="question", prompt=text or "", schema=schema, choices=choices)
    return [Item(request, buttons=buttons)]


def reply(outcomes: list[Outcome]) -> Any:
    return outcomes[0].content


def _values_by_label(choices: list[Any]) -> dict[str, Any]:
    """Empty unless every choice is a `{label, value}` with a label of its own."""
    pairs = [choice for choice in choices if isinstance(choice, dict) and "value" in choice]
    values = {pair["label"]: pair["value"] for pair in pairs if isinstance(pair.get("label"), str)}
    return values if len(values) == len(choices) else {}


def _first(fields: dict[str, Any], kind: type, *names: str) -> Any:
    return next((fields[n] for n in names if isinstance(fields.get(n), kind) and fields[n]), None)
