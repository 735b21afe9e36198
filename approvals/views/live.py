"""Parts of pages that htmx keeps up to date."""

from hashlib import sha256
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from approvals.core.heartbeats import is_any_worker_alive
from approvals.core.runs.wakeups import backlog
from approvals.models import KillSwitch, Suspension
from approvals.views.access import PageRequest


def digest_of(shown: Any) -> str:
    """A poll sends this back, and gets nothing while it still holds. It covers the banners too."""
    banners = [*KillSwitch.objects.engaged().values_list("pk"), is_any_worker_alive(), backlog()]
    banners.append([*Suspension.objects.in_force().values_list("pk")])
    return sha256(ascii([shown, banners]).encode()).hexdigest()[:16]


def render_live(
    request: PageRequest, template: str, context: dict[str, Any], *, shown: Any, status: int = 200
) -> HttpResponse:
    """The page, or for htmx its `live` part. `shown` is whatever makes that part look different."""
    context["seen"] = digest_of(shown)
    if not request.htmx:
        return render(request, template, context, status=status)
    if request.headers.get("Seen") == context["seen"]:
        return HttpResponse(status=204)
    return render(request, f"{template}#live", context)
