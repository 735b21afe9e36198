"""The conversation so far, as the offline model sees it."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from agents.examples.support_desk.offline.reading import CARD_NUMBER

Record = dict[str, Any]
_ONLY_READ = ("look_up_order", "look_up_customer", "search_knowledge_base", "ask_supervisor")
_LONGEST_READ = 20_000  # characters


class NextCall(Exception):
    """The reply depends on a tool call that has not been made yet."""

    def __init__(self, tool: str, arguments: Record) -> None:
        self.tool, self.arguments = tool, arguments


class NotDone(Exception):
    def __init__(self, tool: str, why: str) -> None:
        self.tool, self.why = tool, why


class Rejected(NotDone):
    """A person or the policy refused the call."""


class Failed(NotDone):
    """The shop refused it."""


class Answered(NotDone):
    """A reviewer wrote a result in the tool's place."""


class Case:
    """Made afresh for each of the model's turns, so it knows only what the messages say."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        said: list[str] = []
        self._results: list[ToolMessage] = []
        settled = 0
        for message in messages:
            if isinstance(message, ToolMessage):
                self._results.append(message)
            elif isinstance(message, HumanMessage):
                if any(result.name not in _ONLY_READ for result in self._results):
                    settled = len(said)  # acted on, so it must not be acted on again
                said.append(" ".join(message.text[:_LONGEST_READ].split()).replace("\u2019", "'"))
                self._results = []
        self._said = said[::-1]  # the latest first
        self.unsettled = said[settled:][::-1]
        self.latest = said[-1] if said else ""
        self.customer_id: str | None = None

    def call(self, tool: str, **arguments: Any) -> Record:
        """The result of this call, if the model has made it since the customer last spoke."""
        result = next((result for result in self._results if result.name == tool), None)
        if result is None:
            raise NextCall(tool, arguments)
        self._results.remove(result)
        record = _read(tool, result)
        self.customer_id = record.get("customer_id", self.customer_id)
        return record

    def ask(self, question: str, choices: list[str] | None = None) -> str:
        return str(self.call("ask_supervisor", question=question, choices=choices)["answer"])

    def last_named(self, find: Callable[[str], list[str]]) -> list[str]:
        """What `find` finds in the latest message that has any."""
        return next(filter(None, map(find, self._said)), [])

    def quote(self) -> str:
        """The request, short enough to pass on, and without card numbers."""
        text = CARD_NUMBER.sub("[card number]", " ".join(reversed(self.unsettled)))
        return f"“{text}”" if len(text) <= 400 else f"“…{text[-400:]}”"


def _read(tool: str, result: ToolMessage) -> Record:
    text = result.text
    if result.status == "error" and text.startswith("Rejected:"):
        raise Rejected(tool, text.partition("Reason:")[2].strip())
    if result.status == "error":
        raise Failed(tool, text)
    try:
        # A note about a reviewer's edit may follow the record, which already reflects it.
        record, _ = json.JSONDecoder().raw_decode(text)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise Answered(tool, text)
    return record
