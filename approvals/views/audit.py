import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from uuid import UUID

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseBase, QueryDict, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from approvals.models import Action, AuditEvent, AuditHead, Review, User
from approvals.models.audit import AREAS
from approvals.services.audit_export import FORMATS, with_secrets
from approvals.services.errors import Invalid
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.forms.filters import Filters
from approvals.views.paging import page_of

_SHORT_ID = re.compile("[0-9a-fA-F]{8}")  # of a run, as pages show it
_MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}


class AuditFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        self.offer("area", "Anything", ((area, name) for area, (name, _) in AREAS.items()))
        for name in ("from", "to"):
            picker = forms.DateInput({"type": "date", "title": f"{name.title()} this day, in UTC"})
            self.fields[name] = forms.DateField(required=False, widget=picker)

    def events(self) -> QuerySet[AuditEvent]:
        events = AuditEvent.objects.filter(*map(_mentions, self.words))
        if area := self.data["area"]:
            events = events.filter(kind__regex=AREAS[area][1]) if area in AREAS else events.none()
        if self.data.get("from"):
            events = events.filter(at__gte=self._moment("from", time.min))
        if self.data.get("to"):
            events = events.filter(at__lte=self._moment("to", time.max))
        return events

    def _moment(self, name: str, of_day: time) -> datetime:
        try:
            return datetime.combine(date.fromisoformat(self.data[name]), of_day, UTC)
        except ValueError:
            raise Invalid({name: "Write the day as year-month-day, such as 2027-01-31."}) from None


def _mentions(word: str) -> Q:
    with suppress(ValueError):
        return _is_about(UUID(word))
    as_stored = json.dumps(word)[1:-1]
    # Matches in the data of a run with secrets could give a secret away.
    in_data = Q(data__icontains=as_stored) & (Q(run=None) | Q(run__secrets={}))
    mentions = Q(kind__icontains=word) | Q(actor__icontains=word) | in_data
    if _SHORT_ID.fullmatch(word):
        first, last = (UUID(word.ljust(32, digit)) for digit in "0f")
        mentions |= Q(run__gte=first, run__lte=last)
    return mentions


def _is_about(pk: UUID) -> Q:
    """Narrowed to the run, since events are indexed by nothing finer."""
    for name, model in (("review", Review), ("action", Action)):
        if run := model.objects.filter(pk=pk).values_list("run", flat=True).first():
            return Q(run=run, **{name: pk})
    return Q(run=pk)


@require_GET
@reviewers_only
def log(request: PageRequest) -> HttpResponse:
    filters = AuditFilters(request.GET, request.user)
    page = page_of(request, with_secrets(filters.events()).order_by("-at", "-id"))
    context = {"filters": filters, "page": page, "head": AuditHead.objects.first()}
    return render(request, "audit.html" + ("#live" if request.htmx else ""), context)


@require_GET
@reviewers_only
def export(request: PageRequest, format: str) -> HttpResponseBase:
    lines = FORMATS[format](AuditFilters(request.GET, request.user).events())
    download = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    return StreamingHttpResponse(lines, _MEDIA_TYPES[format], headers=download)
