from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from approvals.core.reviews.lifecycle import ReviewRequest
from approvals.models import Rejection


@dataclass(frozen=True)
class Item:
    """One review's worth of an interrupt. With a tool, it is an approval of that call."""

    request: ReviewRequest
    tool: str | None = None
    args: dict[str, Any] | None = None
    allowed: Collection[str] = ()  # the replies that the graph takes
    name: str = ""  # the graph's own for a question, where its reply needs one


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["approve", "edit", "reject", "answer"]
    tool: str = ""  # or the name of a question
    args: dict[str, Any] | None = None
    content: Any = None  # a rejection's reason, or an answer


@dataclass(frozen=True)
class Asked:
    """A call that is put to a client of ours, as a graph would have put it."""

    tool: str
    args: Any
    verdicts: Collection[str]
    description: str


class Format(Protocol):
    def read(self, value: Any, schema: Any) -> list[Item]:
        """What the interrupt asks, or nothing if it is not in this format."""

    def reply(self, outcomes: list[Outcome]) -> Any:
        """The resume value, given an outcome for each item."""


def approval(
    tool: Any,
    args: Any,
    verdicts: Iterable[str],
    description: Any = None,
    schema: Any = None,
    rejection: Rejection = Rejection.WITH_REASON,
) -> Item:
    """A person can always reject. Where the graph takes no such reply, that stops its run."""
    if not isinstance(tool, str) or not tool or not isinstance(args, Mapping):
        raise TypeError("A call has a name and an object of arguments.")
    allowed = list(verdicts)
    request = ReviewRequest(
        kind="approval",
        prompt=str(description or ""),
        verdicts=list(dict.fromkeys([*allowed, "reject"])),
        schema=schema,
        rejection=rejection if "reject" in allowed else Rejection.NOTHING,
    )
    return Item(request, tool, dict(args), allowed)
