"""Single sign-on: to the provider, and back from it."""

from collections.abc import Callable
from functools import wraps

from allauth.account.decorators import reauthentication_required
from allauth.account.utils import get_next_redirect_url
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods

from approvals.accounts.signing_in import oidc
from approvals.core.errors import NotFound, Refusal
from approvals.views.access import PageRequest, readers_only


def _explaining(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def explained(request: HttpRequest) -> HttpResponse:
        if not settings.HITL_OIDC_ISSUER:
            raise NotFound("Single sign-on is not set up on this site.")
        try:
            return view(request)
        except Refusal as refusal:
            return render(request, "account/refused.html", {"cause": refusal}, status=403)

    return explained


@login_not_required
@require_GET
@_explaining
def start(request: HttpRequest) -> HttpResponse:
    return HttpResponseRedirect(oidc.start(request, get_next_redirect_url(request)))


@login_not_required
@require_GET
@_explaining
def callback(request: HttpRequest) -> HttpResponse:
    return oidc.finish(request)


@require_http_methods(["GET", "POST"])
@readers_only
@reauthentication_required
@_explaining
def connect(request: PageRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "account/connect.html")
    # Not a redirect, since the content security policy lets no form lead to another site.
    address = oidc.start(request, reverse("account"), joining=request.user)
    response = render(request, "account/connect.html", {"address": address})
    response["Refresh"] = f"0; url={address}"
    return response
