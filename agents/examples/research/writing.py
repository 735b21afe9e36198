"""The research agent's two judgements, by a model or else by simple rules."""

import re

from pydantic import BaseModel, Field

from agents.examples.language_model import configured_model
from agents.examples.research.library import TOPICS


class Clarification(BaseModel):
    """Whether a research request can be worked on as it stands."""

    question: str | None = Field(description="What to ask first. Null if the request is clear.")


def question_about(request: str) -> str | None:
    if model := configured_model():
        prompt = f"Does this research request name a topic to search for?\n\n{request}"
        reply = model.with_structured_output(Clarification).invoke(prompt)
        return Clarification.model_validate(reply).question
    if any(topic[:6] in request.casefold() for topic in TOPICS):
        return None
    return f"Which topic should I research? The simulated library covers {', '.join(TOPICS)}."


def write_draft(request: str, findings: list[str], feedback: list[str]) -> str:
    if model := configured_model():
        prompt = [
            "Write a short report from these findings alone, and say that they are simulated.",
            f"Request: {request}",
            *(f"Finding: {finding}" for finding in findings),
            *(f"Feedback on an earlier draft: {note}" for note in feedback),
        ]
        return model.invoke("\n".join(prompt)).text
    to_shorten = [note for note in feedback if re.search("short|brief|too long", note, re.I)]
    lines = ["What the simulated sources say:", ""]
    lines += [f"- {finding}" for finding in (findings[:1] if to_shorten else findings)]
    lines += [f"- Still to look into: {note}" for note in feedback if note not in to_shorten]
    return "\n".join(lines)
