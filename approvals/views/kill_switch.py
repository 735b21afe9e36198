from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from approvals.core import kill_switch
from approvals.models import KillSwitch
from approvals.views.access import PageRequest, admins_only, go_back


@require_POST
@admins_only
def engage(request: PageRequest) -> HttpResponse:
    kill_switch.engage(request.user)
    return go_back(request)


@require_POST
@admins_only
def release(request: PageRequest, pk: int) -> HttpResponse:
    switch = get_object_or_404(KillSwitch, pk=pk)
    kill_switch.release(switch, request.user)
    messages.success(request, f"The kill switch for {switch} is off.")
    return go_back(request)
