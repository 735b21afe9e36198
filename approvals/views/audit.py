from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from approvals.audit.entries import Entry, entries_for
from approvals.audit.export import FORMATS
from approvals.audit.search import Search
from approvals.audit.wording import sentence
from approvals.core.errors import Invalid
from approvals.models import AuditHead, Run
from approvals.models.audit import AREAS
from approvals.views.access import PageRequest, readers_only
from approvals.views.forms.filters import Filters
from approvals.views.paging import page_of

ZONE_COOKIE = "hitl_zone"  # set by audit.js. Without scripts, pages show times in UTC too
_MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
_ONLY_OWN_TEAMS = (
    "This has the runs that you may see. Changes to the policy and to users show only to those "
    "who see every agent."
)
_zones = cache(available_timezones)


class AuditFilters(Filters):
    def __init__(self, request: PageRequest) -> None:
        super().__init__(request.GET, request.user)
        asked = unquote(request.COOKIES.get(ZONE_COOKIE, ""))
        self.zone = ZoneInfo(asked if asked in _zones() else "UTC")
        self.fields["q"].widget.attrs["placeholder"] = "Order, customer, tool, person, amount or id"
        self.offer("area", "Anything", ((area, name) for area, (name, _) in AREAS.items()))
        for name in ("from", "to"):
            picker = forms.DateInput({"type": "date"})
            self.fields[name] = forms.DateField(required=False, widget=picker)

    @property
    def has_days(self) -> bool:
        return bool(self.exact("from", "to"))

    def find(self) -> Search:
        events = self.visible.events()
        if area := self.data["area"]:
            events = events.filter(kind__regex=AREAS[area][1]) if area in AREAS else events.none()
        if self.data.get("from"):
            events = events.filter(at__gte=self._moment("from", time.min))
        if self.data.get("to"):  # the later of the two, on a day whose last hour is repeated
            events = events.filter(at__lte=self._moment("to", time.max.replace(fold=1)))
        return Search(events, self.words)

    def _moment(self, name: str, of_day: time) -> datetime:
        try:
            day = date.fromisoformat(self.data[name])
        except ValueError:
            raise Invalid({name: "Write the day as year-month-day, such as 2027-01-31."}) from None
        day = min(max(day, date(2, 1, 1)), date(9998, 1, 1))  # or UTC could be off the calendar
        return datetime.combine(day, of_day, self.zone)


@dataclass(frozen=True)
class Row:
    entry: Entry
    sentence: str
    shows_action: bool  # only the first row of each action on the page does

    @property
    def details(self) -> dict[str, Any]:
        return {name: value for name, value in self.entry.data.items() if value not in ("", [])}


@require_GET
@readers_only
def log(request: PageRequest) -> HttpResponse:
    filters = AuditFilters(request)
    search = filters.find()
    page = page_of(request, search.events.order_by("-at", "-id"))
    first = {event.action_id: event for event in reversed(page.rows) if event.action_id}.values()
    context = {
        "filters": filters,
        "page": page,
        "rows": [Row(e, sentence(e), e.event in first) for e in entries_for(page.rows)],
        "notes": [*search.notes, *[_ONLY_OWN_TEAMS] * bool(filters.visible.hidden)],
        "has_simulated_history": Run.objects.filter(simulated=True).exists,
        "head": AuditHead.objects.first(),
    }
    return render(request, "audit.html" + ("#live" if request.htmx else ""), context)


@require_GET
@readers_only
def export(request: PageRequest, format: str) -> HttpResponseBase:
    lines = FORMATS[format](AuditFilters(request).find().events)
    download = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    return StreamingHttpResponse(lines, _MEDIA_TYPES[format], headers=download)
