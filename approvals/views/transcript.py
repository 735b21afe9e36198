from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from approvals.models import Run
from approvals.values.attachments import Attachment
from approvals.values.conversation import Message, conversation_in

LATEST_MESSAGES = 40
PICTURE_BYTES_A_PAGE = 15_000_000


@dataclass(frozen=True)
class Transcript:
    messages: list[tuple[Message, str]]  # each with its speaker, who is empty where not known
    earlier: int
    # The pictures of this many messages, the oldest, wait for the full page.
    undrawn: int


def transcript_of(run: Run, state: Any, *, in_full: bool) -> Transcript:
    messages = conversation_in(state)
    earlier = 0 if in_full else max(0, len(messages) - LATEST_MESSAGES)
    spoken = list(zip(messages, _speakers(run, messages), strict=True))
    return Transcript(spoken[earlier:], earlier, 0 if in_full else _undrawn(messages[earlier:]))


def _speakers(run: Run, messages: list[Message]) -> list[str]:
    """A message does not say who wrote it, so it is looked for in the input of each turn."""
    turns = Run.objects.filter(thread=run.thread, created_at__lte=run.created_at)
    if not turns.exclude(on_behalf_of=run.on_behalf_of).exists():
        return [run.on_behalf_of] * len(messages)
    senders = defaultdict(list)
    for person, input in turns.order_by("created_at").values_list("on_behalf_of", "input"):
        for message in conversation_in(input):
            if message.role == "user":
                senders[message.text].append(person)
    said = Counter(message.text for message in messages if message.role == "user")
    for text, people in senders.items():
        if len(people) != said[text]:  # some were dropped or sent again, so order proves nothing
            senders[text] = people[:1] * said[text] if len(set(people)) == 1 else []
    left = {text: iter(people) for text, people in senders.items()}
    return [next(left[m.text], "") if m.role == "user" and m.text in left else "" for m in messages]


def _undrawn(messages: list[Message]) -> int:
    """An agent that takes a screenshot at every step would make a page of a hundred megabytes."""
    total = 0
    for number, message in reversed(list(enumerate(messages, 1))):
        total += sum(p.size for p in message.parts if isinstance(p, Attachment) and p.picture_url)
        if total > PICTURE_BYTES_A_PAGE:
            return number
    return 0
