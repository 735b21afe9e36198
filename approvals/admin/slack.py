"""Set up the Slack app."""

import json
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from approvals.admin.base import admin_of, render_page
from approvals.integrations.slack import setup
from approvals.integrations.transport import Undelivered
from approvals.models import SlackApp, SlackIdentity


def _secret(label: str, pattern: str, looks: str, where: str, *, required: bool) -> forms.Field:
    return forms.RegexField(
        f"^{pattern}$",
        label=label,
        strip=True,
        required=required,
        max_length=500,
        help_text=where,
        error_messages={"invalid": f"That is something else: this one {looks}."},
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
    )


class TokensForm(forms.Form):
    bot_token = _secret(
        "Bot token", "xoxb-[0-9A-Za-z-]+", "starts with xoxb-", "Under Install App.", required=True
    )
    signing_secret = _secret(
        "Signing secret",
        "[0-9A-Za-z]+",
        "has only letters and digits",
        "For signed requests. Under Basic Information.",
        required=False,
    )
    app_token = _secret(
        "App-level token",
        "xapp-[0-9A-Za-z-]+",
        "starts with xapp-",
        "For Socket Mode. Make one with connections:write, under Basic Information.",
        required=False,
    )

    def clean(self) -> None:
        if self.cleaned_data.get("signing_secret") == self.cleaned_data.get("app_token") == "":
            self.add_error(None, "Give the signing secret or an app-level token.")


@require_http_methods(["GET", "POST"])
@sensitive_post_parameters()
def slack(request: HttpRequest) -> HttpResponse:
    if "disconnect" in request.POST:
        setup.disconnect(admin_of(request))
        messages.success(request, "Slack is disconnected, and every link to it has ended.")
        return redirect("admin:slack")
    form = TokensForm(request.POST or None, label_suffix="")
    if form.is_valid():
        try:
            app = setup.connect(admin_of(request), **form.cleaned_data)
        except Undelivered as failure:
            form.add_error(None, str(failure))
        else:
            messages.success(request, f"Connected to {app.workspace}.")
            return redirect("admin:slack")
    is_public = settings.HITL_BASE_URL.startswith("https://")
    socket_mode = "socket" in request.GET or not is_public
    context: dict[str, Any] = {
        "app": SlackApp.objects.first(),
        "linked": SlackIdentity.objects.count(),
        "manifest": json.dumps(setup.manifest(socket_mode=socket_mode), indent=2),
    }
    return render_page(
        request,
        "slack",
        "Slack",
        form=form,
        is_public=is_public,
        socket_mode=socket_mode,
        **context,
    )
