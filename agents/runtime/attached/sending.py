"""Send an input or a resume at most once. Such servers would carry a repeat out again."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from agents.runtime.attached.server import Server, ServerProblem, Snapshot, Values
from approvals import audit
from approvals.core.actions import execution
from approvals.core.locks import LockedRun, locked_run, review_in
from approvals.core.reviews.lifecycle import ReviewRequest, close_review, open_review
from approvals.core.runs.leases import Turn
from approvals.models import ActionStatus, AttachedRequest, ReviewKind, ReviewStatus


def send(turn: Turn, server: Server, thread: str, request: AttachedRequest, body: Values) -> None:
    """Call once the request's row has been committed. What happened is noted, lease or not."""
    try:
        server.start_run(thread, request.pk, body)
    except ServerProblem as problem:
        if problem.may_have_arrived:
            raise ServerProblem(str(problem)) from None
        with locked_run(turn.run.pk) as run:
            _forget(run, request)
        raise
    with locked_run(turn.run.pk) as run:
        _note_arrival(run, request)


def settle(run: LockedRun, request: AttachedRequest, snapshot: Snapshot) -> bool:
    """For one whose fate is unknown. Returns whether it is known now."""
    review = run.reviews.filter(key=_key_of(request)).first()
    is_answered = review and review.status == ReviewStatus.ANSWERED
    if any(there.mark == str(request.pk) for there in snapshot.runs):
        _note_arrival(run, request)
    elif review and is_answered:
        (_note_arrival if review.answer["happened"] else _forget)(run, request)
    else:
        if not review and timezone.now() > may_arrive_until(request):
            open_review(run, _question(request, snapshot))
        return False
    return True


def may_arrive_until(request: AttachedRequest) -> datetime:
    return request.sent_at + timedelta(seconds=2 * settings.HITL_ATTACHED_ANSWER_SECONDS)


def _note_arrival(run: LockedRun, request: AttachedRequest) -> None:
    stored = AttachedRequest.objects.filter(pk=request.pk, has_arrived=False)
    if stored.update(has_arrived=True):
        audit.record("run.sent", run, what=str(request))
    for review in run.reviews.open().filter(key=_key_of(request)):
        reason = "Its server has shown since that it arrived."
        close_review(review_in(run, review), ReviewStatus.CANCELLED, audit.SYSTEM, reason)


def _forget(run: LockedRun, request: AttachedRequest) -> None:
    """It had no effect, so its decisions stand as they did before it."""
    if AttachedRequest.objects.filter(pk=request.pk).delete()[0]:
        for action in run.actions.filter(checkpoint=request.pause, status=ActionStatus.RELEASED):
            execution.take_back(action)
            if not run.is_live:
                execution.cancel(action, audit.SYSTEM, run.error)


def _question(request: AttachedRequest, snapshot: Snapshot) -> ReviewRequest:
    return ReviewRequest(
        ReviewKind.UNKNOWN_OUTCOME,
        key=_key_of(request),
        prompt=(
            f"Did the agent's server get {request}? It was sent at {request.sent_at:%H:%M:%S} UTC, "
            f"and no answer came. Look there for a run that began then on the thread "
            f"{snapshot.thread.thread_id}. If it did not happen, it is sent again."
        ),
    )


def _key_of(request: AttachedRequest) -> str:
    return f"sent:{request.pk}"
