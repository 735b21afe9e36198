from dataclasses import dataclass
from typing import Any

from approvals.values.conversation import Message, conversation_in
from approvals.values.masking import Secrets

LATEST_MESSAGES = 40


@dataclass(frozen=True)
class Transcript:
    messages: list[Message]
    earlier: int


def transcript_of(state: Any, secrets: Secrets, *, in_full: bool) -> Transcript:
    messages = conversation_in(secrets.mask(state))
    earlier = 0 if in_full else max(0, len(messages) - LATEST_MESSAGES)
    return Transcript(messages[earlier:], earlier)
