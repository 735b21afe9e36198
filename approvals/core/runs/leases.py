"""A worker's side of a run: take it, record its steps, and leave it waiting or ended."""

import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from approvals import audit
from approvals.core.actions.counting import count_completed
from approvals.core.actions.execution import retry_or_ask
from approvals.core.catalog import tools_of
from approvals.core.locks import (
    Lease,
    LockedRun,
    leased_run,
    leased_writes,
    lock_for_turn,
    locked_run,
)
from approvals.core.log_context import keep_out_of_logs
from approvals.core.policies import active_version, secret_names_of
from approvals.core.runs.control import withdraw, withdraw_open_work
from approvals.core.secrets import conceal
from approvals.models import (
    Action,
    ActionStatus,
    PolicyVersion,
    Recording,
    Review,
    ReviewKind,
    Run,
    RunStatus,
    Tool,
)
from approvals.models.actions import SETBACKS
from approvals.sql import writes
from approvals.sql.compiled import compiled_once

MAX_CRASHES = 5
LEFT_OUT = "Its step ran again, and ended without it."
_ANY = object()
_UNSETTLED = (ActionStatus.PENDING, ActionStatus.APPROVED, ActionStatus.EXECUTING)
_WORKER_DIED = "The worker stopped while this tool was running, before it could note the result."
_GATEWAY_DIED = "The gateway stopped while this was running."
_NEVER_REPORTED = "The agent claimed this action, and has not reported how it went."


@dataclass
class Found:
    """What a run has when a turn begins. Most have none of it, which saves a query for each."""

    interrupted_actions: bool = False
    state_edits: bool = False
    breakpoints: bool = False
    recordings: bool = False
    setbacks: bool = False  # actions that failed or were rejected
    other_holder: bool = False  # on its thread, of a run that was cancelled inside a tool


class Turn:
    """One stretch of work on a run, from a wake-up to the next pause."""

    def __init__(self, run: Run, found: Found, version: PolicyVersion, *, recovering: bool) -> None:
        self.run, self.lease, self.found = run, Lease(run.pk, run.lease), found
        # As it was when the turn began. An action is always assessed under the latest.
        self.version, self.policy = version, version.policy
        self.was_parked = run.lease > 1 and not recovering
        self.is_first = run.lease == 1 and not recovering
        # Its writes take turns, so that a run with many branches still needs one connection.
        self.mutex = threading.RLock()
        # Anything that may have left a review, an action or a recording behind.
        self.open_work: set[object] = set() if self.is_first and not run.crashes else {_ANY}

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in tools_of(self.run.agent)}

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The state can hold a secret before its tool is called, or though the call was invalid."""
        return secret_names_of(self.tools.values(), self.policy)

    @contextmanager
    def locked(self, work: object = _ANY) -> Iterator[LockedRun]:
        """A caller that names its `work` takes that out of `open_work` once it has ended."""
        with self.mutex:
            self.open_work.add(work)
            with leased_run(self.lease) as locked:
                self.note_secret_count(locked.secret_count)
                locked.secrets = self.run.secrets
                yield locked
            self.run.secret_count = locked.secret_count

    @contextmanager
    def fence(self) -> Iterator[None]:
        """A transaction for writes to other tables than the site's."""
        with self.mutex, leased_run(self.lease):
            yield

    def writing(self) -> AbstractContextManager[None]:
        return leased_writes(self.lease, self.note_secret_count)

    def note_secret_count(self, count: int) -> None:
        """People may have typed secrets since the turn began."""
        self.run.secret_count = max(count, self.run.secret_count)
        keep_out_of_logs(self.run)


class CallLeftRunning(Exception):
    pass


def crashes_in_a_row(run: Run) -> int:
    """For a run with no holder. One that is still running has lost its worker."""
    return run.crashes + (run.status == RunStatus.RUNNING)


@writes.batched()
def begin(run_id: UUID, holder: UUID, most_crashes: int = MAX_CRASHES) -> Turn | None:
    """None if the run needs no turn, has another holder, or has crashed more than that."""
    version, run = active_version(), lock_for_turn(run_id)
    if run is None or run.due_at is None or run.holder:
        return None
    is_new = not (run.lease or run.continues or run.elsewhere)
    found, crashes = Found() if is_new else Found(*_found_in(run_id)[0]), crashes_in_a_row(run)
    goes_on = run.status in (RunStatus.QUEUED, RunStatus.RUNNING)
    if goes_on and (found.other_holder or crashes > most_crashes):
        return None
    writes.forget_answers()
    if found.interrupted_actions:
        _settle_interrupted_actions(run, run_goes_on=goes_on and crashes < MAX_CRASHES)
    if not goes_on:
        run.update(due_at=None)
        return None
    if crashes >= MAX_CRASHES:
        fail_locked(
            run, f"The worker died {crashes} times in a row on this run, so it was stopped."
        )
        return None
    if run.status == RunStatus.RUNNING:
        audit.record("run.recovered", run)
    recovering, taken = run.mid_step, {"holder": holder, "lease": run.lease + 1}
    run.move_to(RunStatus.RUNNING, **taken, woken=False, mid_step=True, crashes=crashes)
    audit.record("run.running", run, lease=run.lease)
    return Turn(run, found, version, recovering=recovering)


def end_step(turn: Turn, run: LockedRun, checkpoint: str) -> None:
    """Call with a step, while the turn has open work."""
    if not _withdraw_what_is_passed(run, before=checkpoint):
        turn.open_work.clear()
    if run.crashes:
        run.update(crashes=0)


def park(turn: Turn) -> bool:
    """Returns whether the run is due again at once."""
    with turn.locked() as run:
        # A tool that may have killed its process is tried again once a person has looked.
        crashes = min(run.crashes, MAX_CRASHES - 2) if turn.found.interrupted_actions else 0
        ended = {"holder": None, "mid_step": False, "crashes": crashes}
        if run.woken:
            run.move_to(RunStatus.QUEUED, due_at=timezone.now(), **ended)
        else:
            run.move_to(RunStatus.WAITING, due_at=None, **ended)
        audit.record(f"run.{run.status}", run)
        return run.woken


def complete(run: LockedRun, *, has_open_work: bool) -> None:
    if has_open_work:
        _withdraw_what_is_passed(run)
    ended = {"holder": None, "due_at": None, "ended_at": timezone.now()}
    run.move_to(RunStatus.COMPLETED, mid_step=False, **ended)
    count_completed(run)
    audit.record("run.completed", run)


def let_go(lease: Lease) -> None:
    """Release the lease of a turn that was cut short. The next recovers as after a crash."""
    Run.objects.filter(pk=lease.run_id, lease=lease.number).update(holder=None)


def let_go_unless_in_a_tool(lease: Lease) -> bool:
    """For a turn whose code lives on.

    Its tool may yet have its effect, so nobody must be asked whether it had one.
    """
    with locked_run(lease.run_id) as run:
        if not run.is_held_under(lease.number):
            return True
        if not _is_in_a_tool(run):
            run.update(holder=None)
        return run.holder is None


def fail_hung_run(run_id: UUID, holder: UUID, error: str) -> bool:
    """From outside the turn. Returns whether the run stays held, until its tool or process ends."""
    with locked_run(run_id) as run:
        if run.holder != holder:
            return False
        stays_held = _is_in_a_tool(run)
        if run.status == RunStatus.RUNNING:
            fail_locked(run, error, stays_held=stays_held)
        elif not stays_held:
            run.update(holder=None)
        return stays_held


def _is_in_a_tool(run: LockedRun) -> bool:
    return run.actions.filter(status=ActionStatus.EXECUTING).exists()


def fail(
    lease: Lease,
    error: str,
    traceback: str = "",
    *,
    culprits: Collection[UUID] = (),
    retryable: bool = True,
) -> None:
    """`culprits` are the actions whose errors led to this. Open reviews stay for a retry."""
    with leased_run(lease) as run:
        run.actions.filter(pk__in=culprits, status=ActionStatus.FAILED).update(failed_its_run=True)
        if not retryable:
            run.update(retryable=False)
            withdraw_open_work(run, audit.SYSTEM, "The graph went on without it.")
        _settle_interrupted_actions(run, run_goes_on=False)
        fail_locked(run, error, traceback)


def fail_locked(
    run: LockedRun, error: str, traceback: str = "", *, stays_held: bool = False
) -> None:
    error, traceback = conceal(run, [error, traceback], has_references=True)
    freed = {} if stays_held else {"holder": None, "due_at": None}
    run.move_to(
        RunStatus.FAILED, error=error, traceback=traceback, ended_at=timezone.now(), **freed
    )
    audit.record("run.failed", run, free_text={"error": error})


def _settle_interrupted_actions(run: LockedRun, *, run_goes_on: bool) -> None:
    for action in run.actions.filter(status=ActionStatus.EXECUTING):
        cause = _NEVER_REPORTED if run.elsewhere else _WORKER_DIED
        cause = _GATEWAY_DIED if run.gateway else cause
        retry_or_ask(run, action, cause, run_goes_on=run_goes_on)


def _withdraw_what_is_passed(run: LockedRun, before: str | None = None) -> bool:
    """Nothing may still wait at a checkpoint that the graph has left. Their ids sort by time.

    Returns whether anything waited, there or elsewhere.
    """
    if not _if_anything_waits(run.pk):
        return False
    passed = Q() if before is None else Q(checkpoint__lt=before)
    actions = run.actions.filter(passed)
    if running := actions.filter(status=ActionStatus.EXECUTING).first():
        raise CallLeftRunning(
            f"A node ended while “{running}” was still running, in a thread that the node had "
            "started. Wait for that thread before the node returns."
        )
    withdraw(run, run.reviews.filter(passed), actions, audit.SYSTEM, LEFT_OUT)
    run.recordings.filter(passed).delete()
    return True


@compiled_once
def _if_anything_waits(run_id: UUID) -> QuerySet[Run, tuple[UUID]]:
    unsettled = Action.objects.filter(run=run_id, status__in=_UNSETTLED)
    waits = Exists(unsettled) | Exists(Review.objects.open().filter(run=run_id))
    recorded = Exists(Recording.objects.filter(run=run_id))
    return Run.objects.filter(Q(waits) | recorded, pk=run_id).order_by().values_list("pk")


@compiled_once
def _found_in(run_id: UUID) -> QuerySet[Run, tuple[bool, ...]]:
    return (
        Run.objects.filter(pk=run_id)
        .order_by()
        .values_list(
            Exists(Action.objects.filter(run=run_id, status=ActionStatus.EXECUTING)),
            Exists(Review.objects.filter(run=run_id, state_edit__isnull=False)),
            Exists(Review.objects.filter(run=run_id, kind=ReviewKind.BREAKPOINT)),
            Exists(Recording.objects.filter(run=run_id)),
            Exists(Action.objects.filter(run=run_id, status__in=SETBACKS)),
            Exists(Run.objects.filter(thread=OuterRef("thread"), holder__isnull=False)),
        )
    )
