from typing import Any

from django.conf import settings
from django.http import HttpRequest

from approvals.core.heartbeats import is_any_worker_alive
from approvals.models import KillSwitch


def every_page(request: HttpRequest) -> dict[str, Any]:
    return {
        "kill_switches": KillSwitch.objects.engaged().select_related("engaged_by"),
        "is_any_worker_alive": is_any_worker_alive,  # called only by a page that has banners
        "in_production": settings.HITL_PRODUCTION,
    }
