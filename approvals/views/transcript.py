from dataclasses import dataclass
from typing import Any

from approvals.models import Run
from approvals.values.attachments import Attachment
from approvals.values.conversation import Message, conversation_in

LATEST_MESSAGES = 40
PICTURE_BYTES_A_PAGE = 15_000_000


@dataclass(frozen=True)
class Transcript:
    messages: list[Message]
    earlier: int
    speaker: str  # of the user's messages
    # The pictures of this many messages, the oldest, wait for the full page.
    undrawn: int


def transcript_of(run: Run, state: Any, *, in_full: bool) -> Transcript:
    messages = conversation_in(run.secrets.mask(state))
    earlier = 0 if in_full else max(0, len(messages) - LATEST_MESSAGES)
    # A message does not say who wrote it, so once a second person has joined in, none is named.
    turns = Run.objects.filter(thread=run.thread, created_at__lt=run.created_at)
    is_shared = turns.exclude(on_behalf_of=run.on_behalf_of).exists()
    shown, speaker = messages[earlier:], "" if is_shared else run.on_behalf_of
    return Transcript(shown, earlier, speaker, 0 if in_full else _undrawn(shown))


def _undrawn(messages: list[Message]) -> int:
    """An agent that takes a screenshot at every step would make a page of a hundred megabytes."""
    total = 0
    for number, message in reversed(list(enumerate(messages, 1))):
        total += sum(p.size for p in message.parts if isinstance(p, Attachment) and p.picture_url)
        if total > PICTURE_BYTES_A_PAGE:
            return number
    return 0
