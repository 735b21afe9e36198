"""Find the run that a command names, and store the command's flags on it."""

import re
from uuid import UUID

from django.db import transaction

from agents.loading.run_options import RunOptions
from agents.terminal.command import Misuse
from approvals import audit
from approvals.core.locks import LockedRun, lock_run, review_in
from approvals.core.reviews.lifecycle import close_review
from approvals.core.runs.wakeups import wake
from approvals.models import Review, ReviewKind, ReviewStatus, Run, RunStatus, User

_LISTED = 20
_ID = re.compile("[0-9a-f]{8,32}")


def find_run(written: str) -> Run:
    """By its id, or the first eight characters or more of it."""
    if written.strip().casefold().endswith((".pkl", ".pickle")):
        raise Misuse(
            "Checkpoints are kept in the database. A pickle is never opened, since that could run "
            f"any code. Give the id of a run instead.\n{_parked_runs()}"
        )
    start, found = written.strip().casefold().replace("-", ""), []
    if _ID.fullmatch(start):
        span = (UUID(start.ljust(32, "0")), UUID(start.ljust(32, "f")))
        found = list(Run.objects.filter(pk__range=span)[:2])
    if len(found) > 1:
        raise Misuse(f"The ids of several runs start with {written}. Give more of it.")
    if not found:
        raise Misuse(f"There is no run {written!r}.\n{_parked_runs()}")
    return found[0]


@transaction.atomic
def add_options(run: Run, added: RunOptions, user: User) -> None:
    locked = lock_run(run.pk)
    options = RunOptions.of(locked).including(added)
    if options.to_json() == locked.options:
        return
    becomes_conversation = added.interactive and not RunOptions.of(locked).interactive
    locked.update(options=options.to_json())
    audit.record("run.options_set", locked, user, **options.flags())
    if becomes_conversation:
        _ask_breakpoints_again(locked, user)
    run.refresh_from_db()


def _ask_breakpoints_again(run: LockedRun, user: User) -> None:
    """Their keys are freed, so the worker opens each anew: as a question, where there is one."""
    plain = Review.objects.open().filter(
        run=run, kind=ReviewKind.BREAKPOINT, state_edit=None, state_on_verdict=None
    )
    for review in plain:
        reason, key = "The run became a conversation.", f"replaced:{review.key}"
        close_review(review_in(run, review), ReviewStatus.CANCELLED, user, reason, key=key)
        wake(run)


def _parked_runs() -> str:
    lines = [
        f"  {run.pk}  {run.created_at:%Y-%m-%d %H:%M} UTC  {run.agent}"
        for run in Run.objects.filter(status=RunStatus.WAITING)[:_LISTED]
    ]
    return "\n".join(["Parked runs, newest first:", *lines]) if lines else "No runs are parked."
