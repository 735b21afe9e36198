"""What a step did before and has not done again, as a new call or question comes in.

A node that refunded Ann and now refunds Bob may mean the same refund. A person is shown both.
"""

from dataclasses import dataclass, replace
from typing import Any

from django.utils.functional import cached_property

from agents.runtime.gate.journal import Journal
from agents.sdk.call_identity.digests import Entry, Path, differences
from agents.sdk.host import CallSite
from agents.sdk.visits import Caller
from approvals.core.secrets import conceal
from approvals.models import Run

MOST_SHOWN = 5
_OTHER_OBJECT = "It is made on another object, or the data of that object has changed."
_OTHER_SECRET = "A secret or an injected argument, which is not shown here, differs."
_OTHER_CONTEXT = (
    "Something that is not shown here differs: an object or a setting that the agent's code hands "
    "it. It may be for another customer."
)


@dataclass(frozen=True)
class _Swap:
    """What a caller did before, and what it does now instead."""

    caller: Caller
    old: Entry
    new: Entry

    @property
    def is_alike(self) -> bool:
        return self.old.identity.name == self.new.identity.name

    @property
    def has_other_context(self) -> bool:
        return self.is_alike and self.old.identity.context not in (None, self.new.identity.context)

    @property
    def nth(self) -> int:
        return self.caller.nth(self.new.identity.name, self.new.id)

    @cached_property
    def varies(self) -> list[Path]:
        return differences(self.old.value, self.new.value)


class LeftOut:
    def __init__(self, journal: Journal, site: CallSite, new: Entry) -> None:
        self.journal, self.site, self.new = journal, site, new
        self.entries = list(journal.entries(site.visit))

    def for_review(self, run: Run) -> dict[str, Any] | None:
        """The left-out calls to show beside the new one, in the form of `Review.earlier`."""
        here = _Swap(self.site.caller, self.new, self.new)
        found = [
            (diverged, replace(here, old=earlier))
            for earlier in reversed(self.entries)
            if _could_be_repeated_by(earlier, self.new) and (diverged := self._divergence(earlier))
        ]
        if not found:
            return None
        found.sort(key=lambda pair: self._distance(*pair))
        diverged, same = found[0][0], None
        if diverged.is_alike and not self._obstacle(diverged):
            # Both, since a task is given its input anew and passes what differs on to the call.
            varies = {swap.old.id: [swap.nth, swap.varies] for swap in found[0] if swap.is_alike}
            same = {"drop": diverged.new.id, "varies": varies}
            same = conceal(run, same, by_name=False)  # a path may lead through a secret key
        ids = [call.old.id for _, call in found[:MOST_SHOWN]]
        note = self._obstacle(diverged) or (_OTHER_CONTEXT if diverged.has_other_context else "")
        return {"ids": ids, "total": len(found), "same": same, "note": note}

    def question(self) -> Entry | None:
        """A question that the node asked before, and has now skipped.

        `if amount > limit() and not ask(...)` skips it once the limit has been raised.
        """
        return next((e for e in self.entries if e.is_question and self._divergence(e)), None)

    def repeated_calls(self) -> list[str]:
        """Earlier calls that look like this one, but differ in something that is hidden."""
        swaps = (_Swap(self.site.caller, earlier, self.new) for earlier in self.entries)
        alike = (swap for swap in swaps if swap.old.identity.shown == self.new.identity.shown)
        return [
            swap.old.id for swap in alike if self._obstacle(swap) and self._divergence(swap.old)
        ]

    def _distance(self, diverged: _Swap, call: _Swap) -> tuple[Any, ...]:
        differing = len(diverged.varies) + diverged.has_other_context
        return not call.is_alike, bool(self._obstacle(diverged)), differing, len(call.varies)

    def _obstacle(self, swap: _Swap) -> str:
        """Why not even a person can make them the same."""
        if not swap.is_alike:
            return ""
        if not self.journal.has_same_owner(swap.old, swap.new.identity):
            return _OTHER_OBJECT
        is_equal = swap.old.identity.unshown in (None, swap.new.identity.unshown)
        return "" if is_equal else _OTHER_SECRET

    def _divergence(self, earlier: Entry) -> _Swap | None:
        """Where a caller has left out the way to `earlier`, if one has."""
        site, ways = self.site, {path[0]: path[1] for path in earlier.identity.path}
        if earlier.identity.scope == site.scope:
            ways[site.caller.id] = earlier.id
        for caller, ours in [*site.caller.levels(), (site.caller, self.new)]:
            if (way := ways.get(caller.id)) and way not in caller.taken:
                old = self.journal.get(way)
                return _Swap(caller, old, ours) if old else None
        return None


def _could_be_repeated_by(earlier: Entry, new: Entry) -> bool:
    """A model that picked `refund` may pick `store_credit` next time, so any tool counts."""
    if earlier.identity.name == new.identity.name:
        return True
    return earlier.is_action and new.is_action and not earlier.is_harmless
