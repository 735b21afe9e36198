"""Send an input or a resume at most once. Such servers would carry a repeat out again."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from agents.runtime.attached.server import Server, ServerProblem, Snapshot, Values
from approvals import audit
from approvals.core.actions import execution
from approvals.core.locks import LockedRun, locked_run, review_in
from approvals.core.reviews.lifecycle import ReviewRequest, close_review, open_review, reopen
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


def settle(run: LockedRun, request: AttachedRequest, snapshot: Snapshot, url: str) -> bool:
    """For one whose fate is unknown. Returns whether it is known now."""
    review = run.reviews.filter(key=_key_of(request)).first()
    has_moved = snapshot.pause != request.pause if request.pause else bool(snapshot.runs)
    if snapshot.has_run_marked(request.pk):
        _note_arrival(run, request)
    elif timezone.now() < may_arrive_until(request):
        return False
    elif request.pause and has_moved and snapshot.shows_all_marks:
        _forget(run, request)  # someone else has answered, so it is not sent again
    elif review is None:
        open_review(run, _question(request, snapshot, url))
        return False
    elif review.status != ReviewStatus.ANSWERED:
        return False
    elif not review.answer["happened"]:
        _forget(run, request)
    elif has_moved:
        _note_arrival(run, request)
    else:
        reopen(review_in(run, review), "Its server shows no run since then, and still waits.")
        return False
    return True


def may_arrive_until(request: AttachedRequest) -> datetime:
    return request.sent_at + timedelta(seconds=2 * settings.HITL_ATTACHED_ANSWER_SECONDS)


def _note_arrival(run: LockedRun, request: AttachedRequest) -> None:
    stored = AttachedRequest.objects.filter(pk=request.pk, has_arrived=False)
    if stored.update(has_arrived=True):
        audit.record("run.sent", run, what=str(request))
    _close_question(run, request, "Its server has shown since that it arrived.")


def _forget(run: LockedRun, request: AttachedRequest) -> None:
    """It had no effect, so its decisions stand as they did before it."""
    if AttachedRequest.objects.filter(pk=request.pk).delete()[0]:
        for action in run.actions.filter(checkpoint=request.pause, status=ActionStatus.RELEASED):
            execution.take_back(action)
            if not run.is_live:
                execution.cancel(action, audit.SYSTEM, run.error)
    _close_question(run, request, "Its server has shown since that it did not arrive.")


def _close_question(run: LockedRun, request: AttachedRequest, reason: str) -> None:
    for review in run.reviews.open().filter(key=_key_of(request)):
        close_review(review_in(run, review), ReviewStatus.CANCELLED, audit.SYSTEM, reason)


def _question(request: AttachedRequest, snapshot: Snapshot, url: str) -> ReviewRequest:
    return ReviewRequest(
        ReviewKind.UNKNOWN_OUTCOME,
        key=_key_of(request),
        payload=f"Did the agent's server get {request}?",
        prompt=(
            f"It was sent to {url} on {request.sent_at:%Y-%m-%d at %H:%M:%S} UTC, and nothing has "
            f"confirmed it. The thread {snapshot.thread.thread_id} there lists no run for it yet. "
            "Check that none is on its way, as in a proxy's queue, before you have it sent again."
        ),
    )


def _key_of(request: AttachedRequest) -> str:
    return f"sent:{request.pk}"
