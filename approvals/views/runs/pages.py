from hashlib import sha256
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from approvals.core.errors import NotFound, Refusal
from approvals.core.runs import control
from approvals.core.runs.steps import state_at
from approvals.core.visibility import visibility_of
from approvals.models import Rating, Run, RunStatus
from approvals.values.diffs import compare
from approvals.views.access import PageRequest
from approvals.views.drafts import ends_draft
from approvals.views.forms.controls import unix_lines
from approvals.views.forms.filters import RunFilters
from approvals.views.live import digest_of, render_live
from approvals.views.paging import page_of
from approvals.views.runs.timeline import numbered, timeline_of
from approvals.views.runs.writing import being_written
from approvals.views.transcript import transcript_of

RATINGS = ("Bad", "Poor", "Fair", "Good", "Excellent")


@require_GET
def run_list(request: PageRequest) -> HttpResponse:
    filters = RunFilters(request.GET, request.user)
    page = page_of(
        request, filters.runs().select_related("started_by").defer("input", "options", "traceback")
    )
    shown = [page.total, [(run.pk, run.status, run.rating) for run in page.rows]]
    return render_live(request, "runs/list.html", {"filters": filters, "page": page}, shown=shown)


@require_GET
def run(request: PageRequest, pk: UUID) -> HttpResponse:
    return run_page(request, control.find_run(pk, request.user))


def run_page(request: PageRequest, run: Run, refusal: Refusal | None = None) -> HttpResponse:
    in_full = "full" in request.GET
    # Read first: anything that happens while the page is drawn then counts as unseen.
    last_event = run.events.values_list("pk").last()
    last_step = run.steps.values_list("number").last()
    shown = [run.status, last_event, last_step]
    if request.htmx and request.headers.get("Seen") == digest_of(shown):
        return HttpResponse(status=204)  # before the state is put together
    state = state_at(run) if last_step else run.input
    thread = list(visibility_of(request.user).runs().filter(thread=run.thread).only("pk"))[::-1]
    is_chat = isinstance(state, dict) and "messages" in state and not run.elsewhere
    ratings = list(run.ratings.select_related("user"))
    own = next((rating for rating in ratings if rating.user == request.user), Rating())
    context = {
        "run": run,
        "refusal": refusal,
        "state": state,
        "transcript": transcript_of(run, state, in_full=in_full),
        "timeline": timeline_of(run, in_full=in_full),
        "open_reviews": run.reviews.open(),
        "incidents": run.incidents.all() if request.user.can_read else (),
        "is_held": run.actions.filter(held=True).exists(),
        "steps": numbered(run.steps.defer("patch")),
        "thread": thread,
        "takes_follow_up": is_chat
        and not run.is_live
        and run == thread[-1]
        and not request.user.is_auditor,
        "rating_words": RATINGS,
        "ratings": ratings,
        "comment": request.POST.get("comment", own.comment),
        "rating": _posted_rating(request) or own.stars,
    }
    if run.status in (RunStatus.QUEUED, RunStatus.RUNNING):
        context |= _writing(run, last_step[0] + 1 if last_step else 0)
    status = refusal.status if refusal else 200
    return render_live(request, "runs/run.html", context, shown=shown, status=status)


@require_GET
def writing(request: PageRequest, pk: UUID, steps: int) -> HttpResponse:
    """What models have written since the steps that the page shows."""
    context = _writing(control.find_run(pk, request.user), steps)
    if request.headers.get("Seen") == context["seen_writing"]:
        return HttpResponse(status=204)
    return render(request, "runs/run.html#writing", context)


def _writing(run: Run, steps: int) -> dict[str, Any]:
    texts = being_written(run, steps)
    seen = sha256(ascii(texts).encode()).hexdigest()[:16]
    return {"run": run, "steps_shown": steps, "writing": texts, "seen_writing": seen}


@require_GET
def compare_steps(request: PageRequest, pk: UUID) -> HttpResponse:
    run, in_full = control.find_run(pk, request.user), "full" in request.GET
    steps = {str(each.position): each for each in numbered(run.steps.defer("patch"))}
    asked = request.GET.get("from", ""), request.GET.get("to", "")
    if asked[1] not in steps or asked[0] not in (*steps, ""):
        raise NotFound("This run has no such step.")
    first, second = steps.get(asked[0]), steps[asked[1]]
    old, new = state_at(run, first.step.number) if first else {}, state_at(run, second.step.number)
    context = {"run": run, "steps": steps.values(), "first": first, "second": second}
    diff = compare(old, new, in_full=in_full)
    return render(request, "runs/compare.html", context | {"diff": diff})


@require_POST
def cancel(request: PageRequest, pk: UUID) -> HttpResponse:
    return redirect(control.cancel_run(control.find_run(pk, request.user).pk, request.user))


@require_POST
def retry(request: PageRequest, pk: UUID) -> HttpResponse:
    return redirect(control.retry_run(control.find_run(pk, request.user).pk, request.user))


@require_POST
@ends_draft
def rate(request: PageRequest, pk: UUID) -> HttpResponse:
    run = control.find_run(pk, request.user)
    rating = _posted_rating(request)
    try:
        control.rate_run(run.pk, request.user, rating, unix_lines(request.POST.get("comment", "")))
    except Refusal as refusal:
        return run_page(request, run, refusal)
    messages.success(request, "Your rating is saved.")
    return redirect(run)


def _posted_rating(request: PageRequest) -> int:
    return {str(n): n for n in range(1, len(RATINGS) + 1)}.get(request.POST.get("rating", ""), 0)
