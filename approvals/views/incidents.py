"""The incident log."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from approvals.core import drafts
from approvals.core.errors import Conflict, NotFound, Refusal
from approvals.core.runs.control import find_run
from approvals.core.visibility import Visibility, visibility_of
from approvals.insights.calibration.following import add_to_draft
from approvals.insights.incidents import log as incidents
from approvals.insights.incidents.proposals import proposals_for, suspect_of
from approvals.insights.reassessing import reassess
from approvals.models import Action, Incident, IncidentStatus, Preventable, Run
from approvals.values.changes import same
from approvals.values.money import Money
from approvals.views.access import PageRequest, admins_only, readers_only, reviewers_only
from approvals.views.calibration import to_the_draft
from approvals.views.forms.incidents import (
    FreeIncidentForm,
    IncidentFilters,
    IncidentForm,
    IncidentUpdateForm,
)
from approvals.views.paging import page_of


@require_GET
@readers_only
def log(request: PageRequest) -> HttpResponse:
    filters = IncidentFilters(request.GET, request.user)
    found = filters.incidents()
    upheld = ~Q(status=IncidentStatus.DISMISSED)
    totals = found.aggregate(
        open=Count("pk", filter=Q(status=IncidentStatus.OPEN)),
        preventable=Count("pk", filter=upheld & Q(preventable=Preventable.YES)),
    )
    costs = found.filter(upheld, cost__gt=0).order_by("currency").values_list("currency")
    totals["spent"] = [Money(total, code).rounded() for code, total in costs.annotate(Sum("cost"))]
    rows = found.select_related("run", "opened_by").defer("run__input", "run__traceback")
    context = {"filters": filters, "page": page_of(request, rows), "totals": totals}
    return render(request, "incidents/log.html" + ("#live" if request.htmx else ""), context)


@require_http_methods(["GET", "POST"])
@reviewers_only
def new(request: PageRequest, run: UUID | None = None, action: UUID | None = None) -> HttpResponse:
    visible = visibility_of(request.user)
    about = (
        _find_action(action, visible) if action else find_run(run, request.user) if run else None
    )
    posted = request.POST if request.method == "POST" else None
    form = IncidentForm(posted) if about else FreeIncidentForm(posted, visible)
    if form.is_valid():
        names = {name: form.cleaned_data.get(name, "") for name in ("agent", "tool")}
        return redirect(incidents.open_incident(request.user, form.findings(), about, **names))
    context = {"form": form, **_subject(about), "earlier": about.incidents.all() if about else ()}
    return render(request, "incidents/new.html", context, status=422 if form.is_bound else 200)


def _find_action(action_id: UUID, visible: Visibility) -> Action:
    if action := visible.actions().filter(pk=action_id).first():
        return action
    raise NotFound("There is no such action.")


def _subject(about: Action | Run | None) -> dict[str, Any]:
    return {"action": about, "run": about.run} if isinstance(about, Action) else {"run": about}


@require_http_methods(["GET", "POST"])
@readers_only
def incident(request: PageRequest, pk: int) -> HttpResponse:
    found = incidents.find_incident(pk, request.user)
    if request.method == "GET":
        return _page(
            request, found, IncidentUpdateForm(initial=_as_shown(found), currency=found.currency)
        )
    form = IncidentUpdateForm(request.POST.copy(), currency=found.currency)
    if not form.is_valid():
        return _page(request, found, form, status=422)
    status, version = form.cleaned_data["status"], form.cleaned_data["version"]
    try:
        incidents.update_incident(pk, request.user, form.findings(), status, version)
    except Refusal as refusal:
        found = incidents.find_incident(pk, request.user)
        form.data["version"] = found.version  # type: ignore[index]  # saving again is a choice
        return _page(request, found, form, refusal, refusal.status)
    messages.success(request, "The incident is saved.")
    return redirect(found)


def _as_shown(incident: Incident) -> dict[str, Any]:
    shown = {name: getattr(incident, name) for name in IncidentUpdateForm.base_fields}
    return shown | {"cost": None if incident.cost is None else round(incident.cost, 2)}


def _page(
    request: PageRequest,
    incident: Incident,
    form: IncidentUpdateForm,
    refusal: Refusal | None = None,
    status: int = 200,
) -> HttpResponse:
    draft, suspect = drafts.current_draft(), suspect_of(incident)
    sees_all = not visibility_of(request.user).hidden
    can_be_tried = not (incident.run and incident.run.pruned_at)
    context = {
        "incident": incident,
        "form": form,
        "refusal": refusal,
        "run": incident.run,
        "action": suspect,
        "today": can_be_tried and suspect and reassess(draft.active.policy, suspect),
        "proposals": [
            (change, same(change.value, draft.entries.get(change.key)))
            for change in proposals_for(incident, draft.in_force, with_caps=sees_all)
        ],
    }
    return render(request, "incidents/incident.html", context, status=status)


@require_POST
@admins_only
def adopt(request: PageRequest, pk: int) -> HttpResponse:
    draft = drafts.current_draft()
    for change in proposals_for(incidents.find_incident(pk, request.user), draft.in_force):
        if change.key == request.POST.get("key"):
            add_to_draft(request.user, draft, change)
            return to_the_draft(request, change.words)
    raise Conflict("The policy has changed, and this is no longer proposed.")
