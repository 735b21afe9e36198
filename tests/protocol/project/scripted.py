"""A model that does what the last message says, a word at a time.

`say a b` answers "a b". `call refund {"amount": 5}` calls that tool, and `;` adds another call.
At a word `@FILE` it waits until that file exists.
"""

import json
import time
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, *_, **__):
        verb, _, rest = messages[-1].text.partition(" ")
        if messages[-1].type == "tool":
            verb, rest = "say", f"Result: {messages[-1].text}"
        pieces = _calls(rest, len(messages)) if verb == "call" else _words(rest)
        return (ChatGenerationChunk(message=AIMessageChunk(**piece)) for piece in pieces)


def _words(text):
    for number, word in enumerate(text.split(" ")):
        while word.startswith("@") and not Path(word[1:]).exists():
            time.sleep(0.01)
        if not word.startswith("@"):
            yield {"content": " " * bool(number) + word}


def _calls(text, turn):
    for index, call in enumerate(text.split(";")):
        name, _, args = call.strip().partition(" ")
        opening = {"name": name, "id": f"call-{turn}-{index}", "index": index, "args": ""}
        yield {"content": "", "tool_call_chunks": [opening]}
        for at in range(0, len(args), 3):
            yield {"content": "", "tool_call_chunks": [{"index": index, "args": args[at : at + 3]}]}


def note(ledger, **effect):
    with Path(ledger).open("a") as file:
        file.write(json.dumps(effect) + "\n")
