from typing import Any

from django.http import HttpRequest

from approvals.models import KillSwitch


def every_page(request: HttpRequest) -> dict[str, Any]:
    return {"kill_switches": KillSwitch.objects.engaged().select_related("engaged_by")}
