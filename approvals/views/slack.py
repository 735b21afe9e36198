"""Slack's signed requests, and a person's link to their Slack account."""

from allauth.account.decorators import reauthentication_required
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST

from approvals.core.errors import NotFound
from approvals.integrations.slack import linking
from approvals.integrations.slack.setup import COMMAND
from approvals.models import SlackApp
from approvals.values.text import period
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.errors import plain_error

LARGEST_REQUEST = 2**20
_UNVERIFIED = (
    "Nothing was decided: the request is over five minutes old, or its signature is not by the "
    "signing secret in admin."
)


@csrf_exempt
@login_not_required
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    # Slow to load, and most sites never need them.
    from slack_bolt.adapter.django import SlackRequestHandler

    from approvals.integrations.slack.bolt import app_for

    app = SlackApp.objects.first()
    if not (app and app.signing_secret):
        return plain_error(404, "This site has no signing secret for Slack.")
    if len(request.body) > LARGEST_REQUEST:
        return plain_error(413, "A request from Slack may hold up to 1 MB.")
    try:
        reply = SlackRequestHandler(app_for(app.signing_secret)).handle(request)
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
        # Bolt reads the body before it checks the signature.
        return plain_error(400, "The request could not be read.")
    return plain_error(401, _UNVERIFIED) if reply.status_code == 401 else reply


@require_GET
@reviewers_only
@reauthentication_required
def link(request: PageRequest) -> HttpResponse:
    if (app := SlackApp.objects.first()) is None:
        raise NotFound("Slack is not set up on this site.")
    context = {
        "workspace": app.workspace,
        "command": f"{COMMAND} link {linking.new_code(request.user)}",
        "lasts": period(linking.CODE_LASTS),
    }
    return render(request, "account/slack.html", context)


@require_POST
def unlink(request: PageRequest) -> HttpResponse:
    linking.unlink(request.user, request.user)
    messages.success(request, "Your Slack account is no longer linked.")
    return redirect("account")
