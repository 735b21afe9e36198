"""What people and applications do with runs. What workers do is in `leases`."""

from datetime import timedelta
from statistics import fmean
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.actions import execution
from approvals.core.actions.counting import trust_for
from approvals.core.catalog import input_schema_of
from approvals.core.errors import Conflict, Forbidden, Invalid, NotFound
from approvals.core.locks import LockedRun, lock_run, lock_thread, review_in
from approvals.core.policies import active_policy, secret_names
from approvals.core.reviews.lifecycle import close_review
from approvals.core.runs.steps import latest_state
from approvals.core.runs.wakeups import due_from, nudge_on_commit
from approvals.core.secrets import conceal
from approvals.core.visibility import visibility_of, why_not_use
from approvals.models import Action, ActionStatus, ReviewStatus, Run, RunStatus, Thread, User
from approvals.models.actions import NOT_STARTED
from approvals.models.reviews import ReviewQuerySet
from approvals.sql import writes
from approvals.sql.compiled import compiled_once
from approvals.values.conversation import opening_line
from approvals.values.schemas import passwords_in
from approvals.values.secrets import has_reference
from approvals.values.sent_back import ChangedAroundSecret, with_secrets_back

MAX_PERSON_LENGTH = 200
MAX_COMMENT_LENGTH = 10_000
_PRUNED = "This conversation's content has been removed, so it cannot go on. Start a new run."


def find_run(run_id: UUID, user: User) -> Run:
    for run in _run(run_id):
        if visibility_of(user).sees(run):
            return run
    raise NotFound("There is no such run.")


@compiled_once
def _run(pk: UUID) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk).order_by()


def latest_run(thread: UUID) -> Run | None:
    return next(iter(_latest_in(thread)), None)


@compiled_once
def _latest_in(thread: UUID) -> QuerySet[Run]:
    return Run.objects.filter(thread=thread, elsewhere=False).defer("input", "traceback")[:1]


@writes.joined()
def start_run(
    agent: str,
    input: Any,
    user: User,
    *,
    on_behalf_of: str = "",
    thread: UUID | Thread | None = None,
    options: dict[str, Any] | None = None,
) -> Run:
    """`thread` is the id of one that has a run, or a locked row. Only a fork needs no input."""
    if input is None and "fork" not in (options or {}):
        raise Invalid({"input": "A graph cannot start from null. For no input, send {}."})
    if isinstance(thread, UUID):
        lock_thread(thread)
    if refusal := why_not_use(user, agent, active_policy()):
        raise Forbidden(refusal)
    person = checked_person(on_behalf_of)
    run = Run(agent=agent, started_by=user, options=options or {})
    run.thread = thread.pk if isinstance(thread, Thread) else thread or run.thread
    if thread and (previous := _end_of_thread(run, may_be_empty=isinstance(thread, Thread))):
        _put_after(previous, run, user)
        input = _with_secrets_back(run, input) if run.secret_count else input
        # The person whom another account named is not this one's to act for.
        own = Run.objects.filter(thread=run.thread, started_by=user)
        person = person or own.values_list("on_behalf_of", flat=True).first() or ""
    run.on_behalf_of, run.trust, run.due_at = person, trust_for(user, person), due_from()
    schema = next((schema for (schema,) in input_schema_of(agent)), None)
    run.input = conceal(run, input, secret_names(agent), known=passwords_in(input, schema or {}))
    run.title = opening_line(run.input)
    writes.insert(run)
    audit.record("run.started", run, user, agent=agent, on_behalf_of=person)
    nudge_on_commit(run)
    return run


@writes.batched()
def take_up_thread(agent: str, thread: UUID, account: User) -> None:
    """Call with the thread locked, which has paused on another server and has no live run here.

    Nobody is known to have asked for it, so it has no record of trust to go by or to add to.
    """
    run = Run(agent=agent, thread=thread, started_by=account, due_at=due_from())
    if previous := latest_run(thread):
        _put_after(lock_run(previous.pk), run, audit.SYSTEM)
    writes.insert(run)
    audit.record("run.found", run, agent=agent)
    nudge_on_commit(run)


def checked_person(on_behalf_of: str) -> str:
    person = on_behalf_of.strip()
    if len(person) > MAX_PERSON_LENGTH or not person.isprintable():
        raise Invalid({"on_behalf_of": f"Use up to {MAX_PERSON_LENGTH} printable characters."})
    return person


def _end_of_thread(new: Run, *, may_be_empty: bool) -> LockedRun | None:
    latest, user = latest_run(new.thread), new.started_by
    if latest is None and may_be_empty:
        return None
    runs = Run.objects.filter(thread=new.thread)
    # A reviewer's follow-up does not take a conversation away from its application.
    if latest is None or not (
        visibility_of(user).sees(latest) or runs.filter(started_by=user).exists()
    ):
        raise Invalid({"thread": "There is no such thread."})
    if latest.agent != new.agent:
        raise Invalid({"thread": f"This thread belongs to the agent {latest.agent}."})
    previous = lock_run(latest.pk)
    if previous.is_live:
        raise Conflict(f"The thread's last run is still {previous.status}. Wait or cancel it.")
    if previous.pruned_at:
        raise Conflict(_PRUNED)
    return previous


def _with_secrets_back(run: Run, input: Any) -> Any:
    """Or the masks would take their place in the graph's state."""
    try:
        state = latest_state(run.thread) if has_reference(input) else None
        return with_secrets_back(input, state, run.secrets, ("input",))
    except ChangedAroundSecret as where:
        advice = "It holds a masked secret. Send it back unchanged, or with the real value."
        raise Invalid({str(where): advice}) from None


def _put_after(previous: LockedRun, run: Run, actor: audit.Actor) -> None:
    withdraw_open_work(previous, actor, "The conversation went on without it.")
    run.secret_count, run.continues = previous.secret_count, True
    # A conversation is read in this order, whatever the clocks of two hosts say.
    run.created_at = max(timezone.now(), previous.created_at + timedelta(microseconds=1))


@transaction.atomic
def cancel_run(run_id: UUID, actor: audit.Actor) -> Run:
    run = lock_run(run_id)
    if run.status == RunStatus.COMPLETED:
        raise Conflict("This run has already completed.")
    cancel_locked(run, actor, f"{actor} cancelled the run.")
    return run


def cancel_locked(run: LockedRun, actor: audit.Actor, reason: str) -> None:
    if run.status == RunStatus.CANCELLED:
        return
    withdraw_open_work(run, actor, reason)
    # A worker may be inside a tool. The run stays due until one has seen how that ended.
    due_at = run.due_at if run.status == RunStatus.RUNNING or run.elsewhere else None
    run.move_to(RunStatus.CANCELLED, ended_at=timezone.now(), due_at=due_at, error=reason)
    audit.record("run.cancelled", run, actor)


def withdraw_open_work(run: LockedRun, actor: audit.Actor, reason: str) -> None:
    withdraw(run, run.reviews.all(), run.actions.all(), actor, reason)
    run.recordings.all().delete()


def withdraw(
    run: LockedRun,
    reviews: ReviewQuerySet,
    actions: QuerySet[Action],
    actor: audit.Actor,
    reason: str,
) -> None:
    """Cancel those of the reviews and actions that still wait."""
    for review in reviews.open():
        if not review.rules.outlives_its_run:
            close_review(review_in(run, review), ReviewStatus.CANCELLED, actor, reason)
    for action in actions.filter(status__in=NOT_STARTED):
        execution.withdraw(run, action, actor, reason)


@transaction.atomic
def retry_run(run_id: UUID, user: User) -> Run:
    """Go on from the last checkpoint."""
    thread = Run.objects.values_list("thread", flat=True).get(pk=run_id)
    lock_thread(thread)
    run = lock_run(run_id)
    if run.status != RunStatus.FAILED:
        raise Conflict(f"Only a failed run can be retried. This one is {run.status}.")
    if run.pruned_at:
        raise Conflict(_PRUNED)
    if not run.retryable:
        raise Conflict("A retry would go on past a step that did not wait. Start a new run.")
    if Run.objects.filter(thread=thread, created_at__gt=run.created_at).exists():
        raise Conflict("A later run has continued this conversation.")
    run.move_to(
        RunStatus.QUEUED, due_at=due_from(), ended_at=None, error="", traceback="", crashes=0
    )
    audit.record("run.retried", run, user)
    for action in run.actions.filter(status=ActionStatus.FAILED, failed_its_run=True):
        # An error does not prove that nothing happened: think of a timeout.
        execution.retry_or_ask(run, action, f"The tool raised an error ({action.reason}).")
    nudge_on_commit(run)
    return run


@transaction.atomic
def rate_run(run_id: UUID, user: User, rating: int, comment: str = "") -> Run:
    run = lock_run(run_id)
    if run.is_live:
        raise Conflict("A run can be rated once it has ended.")
    if not 1 <= rating <= 5:
        raise Invalid({"rating": "Choose from 1 to 5."})
    if len(comment) > MAX_COMMENT_LENGTH:
        raise Invalid({"comment": f"Use {MAX_COMMENT_LENGTH:,} characters or fewer."})
    comment = conceal(run, comment.strip(), has_references=True)
    run.ratings.update_or_create(user=user, defaults={"stars": rating, "comment": comment})
    run.update(rating=int(fmean(run.ratings.values_list("stars", flat=True)) + 0.5))
    audit.record("run.rated", run, user, rating=rating)
    return run
