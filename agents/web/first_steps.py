"""Lead the admin of a new site to a first decision, and then to an agent of their own."""

from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agents.loading.manifest import list_agents
from agents.loading.run_options import RunOptions
from agents.runtime.starting import start_run
from agents.web.forms import user_turn
from approvals.models import Run
from approvals.views.access import PageRequest, admins_only

SAMPLE_AGENT = "sample_agent"
_WORKFLOW = Path(__file__).parents[1] / "examples" / "sample.yaml"
_REQUEST = "(Simulated) The chair in order ORD-1001 came with a torn seat. Please refund my $240."


def first_steps(request: PageRequest) -> dict[str, Any]:
    """A context processor. Only a page that has nothing else to show calls what it gives."""

    @cache
    def steps() -> dict[str, Any] | None:
        if not request.user.is_staff or Run.objects.exclude(agent=SAMPLE_AGENT).exists():
            return None
        return {
            "sample": Run.objects.first(),
            "agents": list(list_agents()),
            "site": settings.HITL_BASE_URL or request.build_absolute_uri("/").rstrip("/"),
        }

    return {"first_steps": steps}


@require_POST
@admins_only
def start_sample(request: PageRequest) -> HttpResponse:
    if not Run.objects.filter(agent=SAMPLE_AGENT, ended_at=None).exists():
        options = RunOptions(workflow=str(_WORKFLOW))
        start_run(SAMPLE_AGENT, user_turn(_REQUEST), request.user, options=options)
    messages.success(request, "The sample agent has started. Open its refund when it appears.")
    return redirect("queue")
