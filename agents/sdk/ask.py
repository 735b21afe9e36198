"""Ways for an agent to turn to a person, other than by calling a tool."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from agents.sdk.host import Consultation, ask_host, current_gate
from agents.sdk.plain_json import to_json
from agents.sdk.visits import may_pause
from approvals.values.changes import same


def ask(question: str, choices: Sequence[Any] | None = None, schema: Any = None) -> Any:
    """Pause until a person answers, and return the answer.

    With `choices` they get buttons; with `schema` (a JSON Schema, or a type such as a Pydantic
    model) they get a form; with neither, a text box.
    """
    if choices is not None and (isinstance(choices, str) or not choices or schema is not None):
        raise ValueError("ask() takes a non-empty list of choices, or a schema, but not both.")
    if choices is not None:
        shown = to_json(list(choices))
        answer = _consult("ask", "question", question, choices=shown)
        return choices[[same(choice, answer) for choice in shown].index(True)]
    if schema is None or isinstance(schema, dict):
        return _consult("ask", "question", question, schema=schema)
    adapter = TypeAdapter(schema)
    answer = _consult("ask", "question", question, schema=adapter.json_schema())
    return adapter.validate_python(answer)


def review_output(draft: str) -> str:
    """Pause until a person accepts the draft, and return it with their edits.

    If they send it back, raises ActionRejected with their feedback as its reason.
    """
    return str(_consult("review_output", "output", draft))


def hand_over(reason: str) -> Any:
    """Pause while a person takes over, and return what they say they did."""
    return _consult("hand_over", "handover", reason)


def _consult(name: str, kind: Any, text: str, **form: Any) -> Any:
    if not isinstance(text, str):
        raise TypeError(f"{name}() takes text, not {type(text).__name__}.")
    gate = current_gate(name)
    consultation = Consultation(kind, text, gate.site(name), **form)
    with may_pause(consultation.site.caller):
        return ask_host(gate.host.consult, consultation).result()
