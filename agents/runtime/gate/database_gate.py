"""The gate's host in a real run: every verdict comes from the database, never from the graph."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar
from uuid import uuid4

from django.db import InterfaceError, OperationalError, connection
from django.db.models import Q

from agents.internals.hooks import install_hooks
from agents.runtime.gate.journal import Journal
from agents.runtime.gate.tool_calls import ToolCalls, call_name
from agents.runtime.interrupts.reviews import InterruptReviews
from agents.sdk.call_identity.digests import REPLY, Entry, Particulars
from agents.sdk.host import (
    CallSite,
    Child,
    Consultation,
    Ending,
    Finished,
    GraphApproval,
    Interruption,
    Permit,
    ToolUse,
)
from agents.sdk.visits import Caller, Pause, Visit, cannot_wait
from agents.storage.savers import Saver
from approvals import audit
from approvals.core.locks import LeaseLost
from approvals.core.runs.control import cancel_locked, withdraw
from approvals.core.runs.leases import LEFT_OUT, Turn

_OTHER_INPUT = (
    "The node ran again and gave a subgraph another input than the one that was reviewed at its "
    "breakpoint, or built it from other values. Work them out in an earlier node, so that they "
    "are in the state."
)
_REFUSAL_IGNORED = (
    "A person refused, but the node ran again and went on without asking, so it was stopped."
)

P = ParamSpec("P")
T = TypeVar("T")


def _until_database_fails(
    method: "Callable[Concatenate[DatabaseGate, P], T]",
) -> "Callable[Concatenate[DatabaseGate, P], T]":
    """After a lost connection the journal may lack what is stored, so a paid call could look new.

    Parallel branches, and a node that caught the error, get it too. The next turn reads afresh.
    """

    def checked(gate: "DatabaseGate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if gate.is_closed:
            raise Pause.until("stopped")
        if gate.database_error:
            raise gate.database_error
        try:
            return method(gate, *args, **kwargs)
        except (InterfaceError, OperationalError) as error:
            gate.database_error = error
            raise

    return checked


class DatabaseGate:
    """Lives for one call of the graph. Its methods run one at a time."""

    def __init__(self, turn: Turn, saver: Saver) -> None:
        install_hooks()
        self.run, self.saver, self.observer = turn.run, saver, saver.observer
        self.journal = Journal(turn, lambda: self.observer.resumed_at)
        self.tool_calls = ToolCalls(self.journal)
        self.failures = self.tool_calls.failures
        self.reviews = InterruptReviews(self.journal)
        self.database_error: Exception | None = None
        self.is_closed = False  # then it turns away what the graph has left running
        self.gates_every_tool = turn.policy.agent(turn.run.agent).policy_decides

    def close(self) -> None:
        self.is_closed = True

    def can_answer_on_this_thread(self) -> bool:
        """Django refuses an event loop's queries, and a claim must commit before its tool runs."""
        return not (asyncio._get_running_loop() or connection.in_atomic_block)

    def keeps(self, checkpointer: Any) -> bool:
        """False for a graph that a node runs on a checkpointer of its own."""
        return checkpointer is None or isinstance(checkpointer, Saver)

    @_until_database_fails
    def admit(self, use: ToolUse) -> Permit | Finished:
        self._arrive(use.site, use.tool, follows_on=not use.from_model)
        admitted = self.tool_calls.admit(use)
        if isinstance(admitted, Permit):
            self.reviews.acting_tasks.add(use.site.visit.task)
        return admitted

    def report(self, permit: Permit, ending: Ending) -> None:
        self.tool_calls.report(permit, ending)

    @_until_database_fails
    def consult(self, consultation: Consultation) -> Any:
        self._arrive_at_question(consultation.site)
        return self.reviews.consult(consultation)

    @_until_database_fails
    def interrupt(self, asked: Interruption) -> Any:
        self._arrive_at_question(asked.site)
        return self.reviews.reply_to(asked)

    @_until_database_fails
    def has_gated(self, visit: Visit, tool: str) -> bool:
        return any(_is_of(entry, visit) for entry in self.journal.named(visit, call_name(tool)))

    @_until_database_fails
    def approval_of(self, names: Collection[str]) -> GraphApproval | None:
        return self.reviews.approvals.find(names)

    @_until_database_fails
    def start_child(self, site: CallSite, child: Child) -> Entry:
        kind = child.name.partition(":")[0]
        id = f"{site.visit.task}/{site.caller.action or ''}/{kind}/{child.number}"
        identity = self.journal.identity(site, child.name, child.input, id)
        if found := self.journal.find(site, identity, child.input.shown):
            return found
        number = child.number
        if self.journal.is_taken(id):
            if id not in site.caller.taken and self.journal.holds_no_review(id):
                raise RuntimeError(_OTHER_INPUT)
            other = uuid4().int % 10**15
            id, number = f"{id}/{other}", number if child.keeps_number else other
            identity = replace(identity, path=[*identity.path[:-1], [site.caller.id, id]])
        entry = Entry(id, identity, child.input.shown, number, is_stored=False)
        return self.journal.add(site, entry)

    @_until_database_fails
    def recorded_reply(self, site: CallSite, request: str) -> Entry:
        id = uuid4().hex
        identity = self.journal.identity(site, REPLY, Particulars(request), id)
        if found := self.journal.find(site, identity, None):
            return found
        site.caller.replies.append(entry := Entry(id, identity, is_stored=False))
        return self.journal.add(site, entry)

    @_until_database_fails
    def remember(self, caller: Caller) -> None:
        self._check_can_pause(caller, "What comes after a breakpoint")
        self.journal.store_lineage(caller)

    @_until_database_fails
    def end_visit(self, caller: Caller, is_paused: bool) -> None:
        visit = caller.visit
        if is_paused:
            for propose in visit.deferred:
                propose()
            return
        own = [entry for entry in self.journal.entries(visit) if _is_of(entry, visit)]
        ids = [entry.id for entry in own if not entry.is_settled and entry.content is None]
        unheard = self.reviews.unheard_refusal(own)
        if not (ids or unheard):
            return
        with self.journal.locked_run() as run:
            if unheard:
                cancel_locked(run, audit.SYSTEM, _REFUSAL_IGNORED)
            reviews = run.reviews.filter(Q(pk__in=ids) | Q(action__in=ids))
            withdraw(run, reviews, run.actions.filter(pk__in=ids), audit.SYSTEM, LEFT_OUT)
        self.journal.reload()
        if unheard:
            raise Pause.until("stopped")

    @_until_database_fails
    def fail_visit(self, caller: Caller) -> None:
        """A retry should ask the model anew, unless the reply has led to something that counts."""
        own = [entry for entry in self.journal.entries(caller.visit) if _is_of(entry, caller.visit)]
        replies = [entry for entry in own if entry.identity.name == REPLY]
        if replies and all(entry.is_harmless or entry.content is not None for entry in own):
            self.journal.drop_recordings(replies)

    def _arrive_at_question(self, site: CallSite) -> None:
        self._arrive(site, "A question for a person")
        site.caller.failed.clear()  # a call that a person has had a say in is no mere retry

    def _arrive(self, site: CallSite, name: str, *, follows_on: bool = True) -> None:
        visit = site.visit
        self._check_can_pause(site.caller, name)
        try:
            self.saver.save_checkpoint()
        except LeaseLost:
            raise Pause.until("stopped") from None
        if follows_on:  # a model's calls are side by side, and none follows another
            self.failures.note_going_on(site)
        self.reviews.last_answers.pop(visit.task, None)  # what comes now rests on that answer
        self.journal.store_lineage(site.caller)

    def _check_can_pause(self, caller: Caller, name: str) -> None:
        visit = caller.visit
        is_kept = visit.is_hosted and visit.thread == str(self.run.thread)
        if not (is_kept and visit.checkpoint and self.observer.stores_all(visit.checkpoints)):
            raise cannot_wait(caller, name)


def _is_of(entry: Entry, visit: Visit) -> bool:
    return any(caller.startswith(visit.task) for caller, _ in entry.identity.path)
