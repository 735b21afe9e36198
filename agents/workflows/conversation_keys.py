"""The state keys through which a graph holds a conversation."""

from dataclasses import dataclass
from typing import Any

from approvals.values.text import as_text


@dataclass(frozen=True)
class ConversationKeys:
    question: tuple[str, ...] = ("question", "prompt", "message", "ask", "next_question")
    response: str = "response"
    complete: tuple[str, ...] = ("complete", "done", "finished", "interview_complete")
    display: tuple[str, ...] = ()

    def question_in(self, state: dict[str, Any]) -> str:
        return next((as_text(state[key]) for key in self.question if state.get(key)), "")

    def is_complete(self, state: dict[str, Any]) -> bool:
        # Not truthiness: `done` may as well be a list of what has been done so far.
        return any(state.get(key) is True for key in self.complete)

    def displayed(self, state: dict[str, Any]) -> dict[str, Any]:
        return {key: state[key] for key in self.display if key in state}


def choices_in(state: dict[str, Any]) -> list[Any] | None:
    choices = state.get("choices")
    return choices if isinstance(choices, list) and choices else None
