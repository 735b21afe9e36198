"""Recognise a call when its paused node runs again.

LangGraph resumes a node from its top, so `refund(240)` is called once before the review and once
after it. The journal lists what the step has done so far. A call that matches an entry exactly gets
that entry's verdict and result, and any other call is new. Only an equal `key`, or a person's word,
makes two different calls one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.utils.functional import cached_property

from agents.runtime.gate.step_rows import StepRows
from agents.sdk.call_identity.digests import Entry, Identity, Particulars
from agents.sdk.host import CallSite
from agents.sdk.visits import Caller, Pause, Visit
from approvals.core.locks import LeaseLost, LockedRun
from approvals.core.policies import digest_key
from approvals.core.runs.leases import Turn
from approvals.models import Action, ActionStatus, Recording, Review, ReviewStatus


class Journal:
    """Lives for one call of the graph."""

    def __init__(self, turn: Turn, resumed_at: Callable[[], str | None]) -> None:
        self.turn, self.lease, self.resumed_at = turn, turn.lease, resumed_at
        self._checkpoint = ""
        self._entries: dict[str, Entry] = {}
        # By name, and by the caller that made them: "" where that was not recorded.
        self._by_maker: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        self.as_loaded = StepRows()
        self._dropped: set[str] = set()  # by a person who said that an earlier one stands
        self._counts: Counter[str] = Counter()
        # A skipped tool's changes to its `self` cannot all be repeated. This maps the digest that
        # the object has now to those that it had after the real calls.
        self.replayed_owners: defaultdict[str | None, set[str | None]] = defaultdict(set)

    @contextmanager
    def locked_run(self, *work: object) -> Iterator[LockedRun]:
        try:
            with self.turn.locked(*work) as run:
                yield run
        except LeaseLost:
            raise Pause.until("stopped") from None

    @cached_property
    def key(self) -> bytes:
        return digest_key(self.turn.version)

    def entries(self, visit: Visit) -> Collection[Entry]:
        """What this step has done. Only a step that the graph resumed at has stored entries."""
        if visit.checkpoint > self._checkpoint:
            self._dropped, self._counts = set(), Counter()
            self._checkpoint, self._entries, self._by_maker = (
                visit.checkpoint,
                {},
                defaultdict(list),
            )
            self.as_loaded = StepRows()
            if visit.checkpoint == self.resumed_at():
                self._load()
        return self._entries.values()

    def reload(self) -> None:
        """Read the entries again after some were withdrawn. Matches already made stay."""
        self._entries, self._by_maker, self._counts = {}, defaultdict(list), Counter()
        self._load()

    def named(self, visit: Visit, name: str) -> list[Entry]:
        return [entry for entry in self.entries(visit) if entry.identity.name == name]

    def count_without_path(self, visit: Visit) -> int:
        self.entries(visit)
        unplaced = (entry for name in self._counts for entry in self._by_maker[name, ""])
        return sum(not entry.identity.path for entry in unplaced)

    def identity(self, site: CallSite, name: str, particulars: Particulars, id: str) -> Identity:
        levels = [[caller.id, entry.id] for caller, entry in site.caller.levels()]
        path = [*levels, [site.caller.id, id]]
        return replace(Identity.of(name, particulars, self.key), path=path)

    def find(
        self,
        site: CallSite,
        wanted: Identity,
        value: Any,
        *,
        scopes: Collection[str] = (),
        key_of: Callable[[Any], Any] = lambda value: None,
    ) -> Entry | None:
        """The earlier entry that this call repeats, if any. Each is matched at most once."""
        caller, name = site.caller, wanted.name
        self.entries(site.visit)
        # Equal calls are told apart by their order, so those with no known maker keep their places.
        made = (
            self.named(site.visit, name)
            if self._by_maker[name, ""]
            else self._by_maker[name, caller.id]
        )
        free = [entry for entry in made if entry.id not in caller.taken]

        def is_own(entry: Entry) -> bool:
            is_made = _is_made_by(entry, caller, scopes or [site.scope])
            return is_made and self.has_same_owner(entry, wanted)

        found = next((e for e in free if e.identity.looks_like(wanted) and is_own(e)), None)
        free = [] if found else list(filter(is_own, free))
        free = [entry for entry in free if entry.identity.unshown in (None, wanted.unshown)]
        if not found and free and (key := key_of(value)) is not None:
            found = next((entry for entry in free if key_of(entry.value) == key), None)
        if not found and (varying := [entry for entry in free if entry.varies_as_nth]):
            nth = caller.nth(wanted.name)
            found = next((entry for entry in varying if entry.covers(value, nth)), None)
        if found:
            caller.take(found, site.execution)
        return found

    def add(self, site: CallSite, entry: Entry) -> Entry:
        self.entries(site.visit)
        site.caller.take(entry, site.execution)
        if entry.is_stored and entry.id not in self._entries:
            self._index(entry)
        return entry

    def get(self, id: UUID | str) -> Entry | None:
        return self._entries.get(str(id))

    def inside(self, id: str) -> list[Entry]:
        """What was done inside an action, a subgraph or a task."""
        return [e for e in self._entries.values() if id in (at for _, at in e.identity.path[:-1])]

    def is_taken(self, id: str) -> bool:
        return id in self._entries or id in self._dropped

    def holds_no_review(self, id: str) -> bool:
        """True of a subgraph that was recorded only because it stopped at a breakpoint."""
        return id in self._entries and all(e.content is not None for e in self.inside(id))

    def next_position(self, visit: Visit, name: str) -> int:
        """A number that no action of this name has yet had in the step."""
        self.entries(visit)
        return self._counts[name]

    def store_lineage(self, caller: Caller) -> None:
        """Store the model replies and subgraph inputs that led here, for the node's replay."""
        replies = [reply for above in caller.lineage() for reply in above.replies]
        children = [entry for _, entry in caller.levels() if not entry.is_stored]
        if not (entries := [*children, *(r for r in replies if r.content is not None)]):
            return
        self.entries(caller.visit)
        self.turn.found.recordings = True
        with self.locked_run() as run:
            Recording.objects.bulk_create(
                Recording(
                    run=run,
                    checkpoint=self._checkpoint,
                    identity=entry.identity.to_json(),
                    content={"id": entry.id, "value": entry.value, "content": entry.content},
                )
                for entry in entries
            )
        for entry in entries:
            entry.is_stored = True
            self._index(entry)
        for above in caller.lineage():
            above.replies[:] = [reply for reply in above.replies if not reply.is_stored]

    def drop_recordings(self, entries: Collection[Entry]) -> None:
        ids = {entry.id for entry in entries}
        with self.locked_run() as run:
            stored = run.recordings.filter(checkpoint=self._checkpoint)
            run.recordings.filter(pk__in=[r.pk for r in stored if r.content["id"] in ids]).delete()
        self.reload()

    def give_path(self, row: Action | Review, entry: Entry, wanted: Identity) -> None:
        """Release 0.1 did not record who asked, so the first caller to match gets the entry."""
        if not entry.identity.path:
            path = [*wanted.path[:-1], [wanted.path[-1][0], entry.id]]
            entry.identity = replace(entry.identity, path=path, scope="")
            row.update(identity=entry.identity.to_json())

    def mark_delivered(self, row: Action | Review) -> None:
        if entry := self.get(row.pk):
            entry.identity, entry.is_settled = replace(entry.identity, delivered=True), True
        if not row.identity.get("delivered"):
            row.update(identity=row.identity | {"delivered": True})

    def _index(self, entry: Entry) -> None:
        self._entries[entry.id] = entry
        self._counts[entry.identity.name] += 1
        path = entry.identity.path
        self._by_maker[entry.identity.name, path[-1][0] if path else ""].append(entry)

    def _load(self) -> None:
        self.as_loaded = rows = StepRows.read(self.turn, self._checkpoint)
        actions, recordings = rows.actions.values(), rows.recordings
        reviews = [r for r in rows.reviews.values() if r.checkpoint == self._checkpoint]
        entries = [
            *(Entry(identity=Identity(**r.identity), **r.content) for r in recordings),
            *(self.entry_of(action) for action in actions if action.identity),
            *(self._entry_of_review(review) for review in reviews if review.identity),
        ]
        merges = [
            self.turn.run.reveal(review.earlier["same"]) for review in reviews if review.is_merged
        ]
        self._dropped = {merge["drop"] for merge in merges}
        # What was withdrawn had no decision, so a node that comes back to it is asked anew.
        gone = self._dropped | {str(r.pk) for r in reviews if r.status == ReviewStatus.CANCELLED}
        gone |= {
            str(a.pk) for a in actions if a.status == ActionStatus.CANCELLED and not a.attempts
        }
        for entry in entries:
            if gone.isdisjoint([entry.id, *(id for _, id in entry.identity.path)]):
                self._index(entry)
            else:
                self._counts[entry.identity.name] += 1
        for id, (nth, paths) in (pair for merge in merges for pair in merge["varies"].items()):
            if kept := self._entries.get(id):
                kept.varies += paths
                kept.varies_as_nth.add(nth)

    def has_same_owner(self, entry: Entry, wanted: Identity) -> bool:
        """Whether both are calls on the same object.

        Its data may differ by what this step's own calls did, as in `self.balance -= amount`.
        """
        if entry.identity.owner in self.replayed_owners.get(wanted.owner, ()):
            return True
        owners = [entry.identity.owner]
        if entry.identity.owner not in (None, wanted.owner) and entry.identity.owner_after:
            identities = [other.identity for other in self._entries.values()]
            for owner in owners:
                after = {i.owner_after for i in identities if i.owner == owner and i.owner_after}
                owners += after.difference(owners)
        return entry.identity.owner is None or wanted.owner in owners

    def entry_of(self, action: Action) -> Entry:
        return Entry(
            str(action.pk),
            Identity(**action.identity),
            self.turn.run.reveal(action.proposed_args),
            is_action=True,
            is_harmless=action.assessment.is_harmless,
            is_settled=action.ended_at is not None,
        )

    def _entry_of_review(self, review: Review) -> Entry:
        value = {
            "payload": review.payload,
            "choices": None if review.raised_by_graph else review.choices,
        }
        return Entry(
            str(review.pk),
            Identity(**review.identity),
            self.turn.run.reveal(value),
            is_settled=not review.is_open,
        )


def _is_made_by(entry: Entry, caller: Caller, scopes: Collection[str]) -> bool:
    path = entry.identity.path
    return path[-1][0] == caller.id if path else entry.identity.scope in scopes
