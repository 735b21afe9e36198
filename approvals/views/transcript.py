from dataclasses import dataclass
from typing import Any

from approvals.models import Run
from approvals.values.conversation import Message, conversation_in

LATEST_MESSAGES = 40


@dataclass(frozen=True)
class Transcript:
    messages: list[Message]
    earlier: int
    speaker: str  # of the user's messages


def transcript_of(run: Run, state: Any, *, in_full: bool) -> Transcript:
    messages = conversation_in(run.secrets.mask(state))
    earlier = 0 if in_full else max(0, len(messages) - LATEST_MESSAGES)
    # A message does not say who wrote it, so once a second person has joined in, none is named.
    turns = Run.objects.filter(thread=run.thread, created_at__lt=run.created_at)
    is_shared = turns.exclude(on_behalf_of=run.on_behalf_of).exists()
    return Transcript(messages[earlier:], earlier, "" if is_shared else run.on_behalf_of)
