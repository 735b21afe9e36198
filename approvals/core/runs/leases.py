"""A worker's side of a run: take it, record its steps, and leave it waiting or ended."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.actions.counting import count_completed
from approvals.core.actions.execution import retry_or_ask
from approvals.core.locks import Lease, LockedRun, leased_run, locked_run
from approvals.core.log_context import keep_out_of_logs
from approvals.core.policies import active_policy, secret_names
from approvals.core.runs.control import withdraw, withdraw_open_work
from approvals.core.secrets import conceal
from approvals.models import Action, ActionStatus, Recording, Review, Run, RunStatus, Step
from approvals.models.compiled import compiled_once
from approvals.policy.document import Policy

MAX_CRASHES = 5
LEFT_OUT = "Its step ran again, and ended without it."
_UNSETTLED = (ActionStatus.PENDING, ActionStatus.APPROVED, ActionStatus.EXECUTING)
_WORKER_DIED = "The worker stopped while this tool was running, before it could note the result."
_NEVER_REPORTED = "The agent claimed this action, and has not reported how it went."


@dataclass(frozen=True)
class Turn:
    """One stretch of work on a run, from a wake-up to the next pause."""

    run: Run
    lease: Lease
    recovering: bool  # the turn before ended mid-step

    @cached_property
    def policy(self) -> Policy:
        """As it was when the turn began. An action is always assessed under the latest."""
        return active_policy()

    @contextmanager
    def locked(self) -> Iterator[LockedRun]:
        """Also tells `run` of the secrets that people have typed since the turn began."""
        with leased_run(self.lease) as locked:
            self.run.secret_count = locked.secret_count
            keep_out_of_logs(self.run)
            locked.secrets = self.run.secrets
            yield locked
        self.run.secret_count = locked.secret_count

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The state can hold a secret before its tool is called, or though the call was invalid."""
        return secret_names(self.run.agent)

    @property
    def is_first(self) -> bool:
        return self.lease.number == 1 and not self.recovering


class CallLeftRunning(Exception):
    pass


def crashes_in_a_row(run: Run) -> int:
    """For the holder of the thread lock, a run that is still running has lost its worker."""
    return run.crashes + (run.status == RunStatus.RUNNING)


def begin(run_id: UUID) -> Turn | None:
    """Call holding the run's thread lock, which proves that no other worker is alive on it."""
    with locked_run(run_id) as run:
        crashes = crashes_in_a_row(run)
        goes_on = run.status in (RunStatus.QUEUED, RunStatus.RUNNING)
        _settle_interrupted_actions(run, run_goes_on=goes_on and crashes < MAX_CRASHES)
        if not goes_on:
            run.update(due_at=None)
            return None
        if crashes >= MAX_CRASHES:
            _fail(run, f"The worker died {crashes} times in a row on this run, so it was stopped.")
            return None
        if run.status == RunStatus.RUNNING:
            audit.record("run.recovered", run)
        recovering = run.mid_step
        run.move_to(
            RunStatus.RUNNING,
            lease=run.lease + 1,
            woken=False,
            mid_step=True,
            crashes=crashes,
            due_at=timezone.now() + settings.HITL_RESEND_AFTER,
        )
        audit.record("run.running", run, lease=run.lease)
        return Turn(run, Lease(run.pk, run.lease), recovering)


def record_step(run: LockedRun, step: Step) -> None:
    step.run = run
    step.save(force_insert=True)
    _withdraw_what_is_passed(run, before=step.checkpoint)
    if run.crashes:
        run.update(crashes=0)


def park(lease: Lease) -> None:
    with leased_run(lease) as run:
        if run.woken:
            run.move_to(RunStatus.QUEUED, due_at=timezone.now(), mid_step=False, crashes=0)
        else:
            run.move_to(RunStatus.WAITING, due_at=None, mid_step=False, crashes=0)
        audit.record(f"run.{run.status}", run)


def complete(lease: Lease) -> None:
    with leased_run(lease) as run:
        _withdraw_what_is_passed(run)
        run.move_to(RunStatus.COMPLETED, due_at=None, mid_step=False, ended_at=timezone.now())
        count_completed(run)
        audit.record("run.completed", run)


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
        _fail(run, error, traceback)


def _fail(run: LockedRun, error: str, traceback: str = "") -> None:
    error, traceback = conceal(run, [error, traceback], has_references=True)
    run.move_to(
        RunStatus.FAILED, error=error, traceback=traceback, due_at=None, ended_at=timezone.now()
    )
    audit.record("run.failed", run, free_text={"error": error})


def _settle_interrupted_actions(run: LockedRun, *, run_goes_on: bool) -> None:
    for action in _executing_actions(run.pk):
        cause = _NEVER_REPORTED if run.elsewhere else _WORKER_DIED
        retry_or_ask(run, action, cause, run_goes_on=run_goes_on)


def _withdraw_what_is_passed(run: LockedRun, before: str | None = None) -> None:
    """Nothing may still wait at a checkpoint that the graph has left. Their ids sort by time."""
    if not _if_anything_waits(run.pk):
        return
    passed = Q() if before is None else Q(checkpoint__lt=before)
    actions = run.actions.filter(passed)
    if running := actions.filter(status=ActionStatus.EXECUTING).first():
        raise CallLeftRunning(
            f"A node ended while “{running}” was still running, in a thread that the node had "
            "started. Wait for that thread before the node returns."
        )
    withdraw(run, run.reviews.filter(passed), actions, audit.SYSTEM, LEFT_OUT)
    run.recordings.filter(passed).delete()


@compiled_once
def _if_anything_waits(run_id: UUID) -> QuerySet[Run, tuple[UUID]]:
    unsettled = Action.objects.filter(run=run_id, status__in=_UNSETTLED)
    waits = Exists(unsettled) | Exists(Review.objects.open().filter(run=run_id))
    recorded = Exists(Recording.objects.filter(run=run_id))
    return Run.objects.filter(Q(waits) | recorded, pk=run_id).order_by().values_list("pk")


@compiled_once
def _executing_actions(run_id: UUID) -> QuerySet[Action]:
    return Action.objects.filter(run=run_id, status=ActionStatus.EXECUTING)
