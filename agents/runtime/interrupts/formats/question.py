"""Any other interrupt is a question."""

from dataclasses import replace
from typing import Any

from agents.runtime.interrupts.asking_code.reading import AskingCode
from agents.runtime.interrupts.formats.base import Item, Outcome
from approvals.core.reviews.lifecycle import ReviewRequest
from approvals.values.changes import same
from approvals.values.text import as_text

_TEXT_KEYS = ("banner", "question", "message")
_OTHER_TEXT_KEYS = ("prompt", "text", "query", "instruction", "instructions", "task", "title")
_DEEPEST = 4


def read(value: Any, schema: Any) -> list[Item]:
    fields = value if isinstance(value, dict) else {"question": value}
    asking, text = _question_in(fields)
    choices = _first(fields, list, "resume_choices", "choices", "options")
    choices = choices or _first(asking, list, "resume_choices", "choices", "options")
    if buttons := _values_by_label(choices or []):
        choices = list(buttons.values())
    request = ReviewRequest(
        "question", prompt=text, schema=schema, choices=choices, buttons=buttons
    )
    return [Item(request)]


def as_understood(request: ReviewRequest, code: AskingCode) -> ReviewRequest:
    """Beside `if interrupt(...)`, the graph's own option "No" would be a yes. It sends False."""
    labelled = request.buttons or {as_text(choice): choice for choice in request.choices or ()}
    buttons = code.expected.as_meant(labelled) if code.expected and labelled else labelled
    if not buttons:
        expected = code.expected.to_json() if code.expected else None
        return replace(request, choices=None, buttons=None, code=code.lines, expected=expected)
    if same(buttons, labelled):
        return request
    return replace(request, choices=list(buttons.values()), buttons=buttons)


def reply(outcomes: list[Outcome]) -> Any:
    return outcomes[0].content


def _question_in(fields: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The object that holds the question, and its text. Graphs nest it under any key."""
    levels = [[fields]]
    for _ in range(_DEEPEST):
        values = [value for found in levels[-1] for value in found.values()]
        values += [value[0] for value in values if isinstance(value, list) and len(value) == 1]
        levels.append([value for value in values if isinstance(value, dict)])
    objects = [found for level in levels for found in level]
    if text := _first(fields, str, *_TEXT_KEYS):
        return fields, text
    for found in objects:
        asks = (text for text in found.values() if isinstance(text, str) and text.endswith("?"))
        if text := _first(found, str, "question") or next(asks, None):
            return found, text
    named = ((found, _first(found, str, *_TEXT_KEYS, *_OTHER_TEXT_KEYS)) for found in objects)
    # Options beside anything less sure might be those of the thing that is asked about.
    return {}, next((text for _, text in named if text), "")


def _values_by_label(choices: list[Any]) -> dict[str, Any]:
    """Empty unless every choice is a `{label, value}` with a label of its own."""
    pairs = [choice for choice in choices if isinstance(choice, dict) and "value" in choice]
    values = {pair["label"]: pair["value"] for pair in pairs if isinstance(pair.get("label"), str)}
    return values if len(values) == len(choices) else {}


def _first(fields: dict[str, Any], kind: type, *names: str) -> Any:
    return next((fields[n] for n in names if isinstance(fields.get(n), kind) and fields[n]), None)
