"""Keep a conversation small enough to send with every call."""

import json
from collections.abc import Sequence
from typing import Any

from hitl_client.plain_json import cut, described

LONGEST_CONVERSATION = 2_000_000  # bytes of JSON
LONGEST_TEXT = 20_000  # characters, in a message that does not fit whole


def recent(messages: Sequence[Any] | str) -> list[Any]:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    kept: list[Any] = []
    room = LONGEST_CONVERSATION
    for message in map(described, reversed(messages)):
        if len(json.dumps(message)) > room * 0.75:  # or one would crowd out all before it
            message = cut(message, LONGEST_TEXT)
        if (room := room - len(json.dumps(message))) < 0:
            left_out = f"[{len(messages) - len(kept):,} earlier messages left out]"
            kept.append({"role": "system", "content": left_out})
            break
        kept.append(message)
    return kept[::-1]
