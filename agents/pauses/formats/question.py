"""Any other interrupt is a question."""

from typing import Any

from agents.pauses.formats.base import Item, Outcome
from approvals.services.reviews import Request


def read(value: Any, schema: Any) -> list[Item]:
    fields = value if isinstance(value, dict) else {"question": value}
    text = _first(fields, str, "banner", "question", "message")
    choices = _first(fields, list, "resume_choices", "choices", "options")
    request = Request(kind="question", prompt=text or "", schema=schema, choices=choices)
    return [Item(request)]


def reply(outcomes: list[Outcome]) -> Any:
    return outcomes[0].content


def _first(fields: dict[str, Any], kind: type, *names: str) -> Any:
    return next((fields[n] for n in names if isinstance(fields.get(n), kind) and fields[n]), None)
