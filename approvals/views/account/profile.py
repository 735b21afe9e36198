"""A person's own address, mail, absence, password and tokens."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST, require_safe

from approvals.accounts import shown_once, users
from approvals.accounts.signing_in import admission
from approvals.core.errors import Conflict, NotFound
from approvals.integrations import destinations
from approvals.integrations.topics import topics_of
from approvals.models import Delivery, DeliveryStatus, Destination, SignInSettings, SlackApp
from approvals.models.signing_in import lacks_second_factor
from approvals.views.access import PageRequest, reviewers_only
from approvals.views.account.forms import AwayForm, EmailForm, MailForm, PasswordForm
from approvals.views.account.throttle import remember_browser


@require_safe
def account(request: PageRequest) -> HttpResponse:
    return _page(request)


@require_POST
@sensitive_post_parameters()
def change_email(request: PageRequest) -> HttpResponse:
    form = EmailForm(request, request.POST)
    if not form.is_valid():
        return _page(request, 422, email_form=form)
    users.change_user(request.user, request.user, {"email": form.cleaned_data["email"]})
    return _done(request, "Your email address is saved.")


@require_POST
@reviewers_only
def choose_mail(request: PageRequest) -> HttpResponse:
    form = MailForm(request.POST)
    if not form.is_valid():
        return _page(request, 422, mail_form=form)
    destinations.choose_mail(request.user, form.cleaned_data["topics"])
    if "test" not in request.POST:
        return _done(request, "Your choice of mail is saved.")
    if not (settings.HITL_MAIL and request.user.email):
        raise Conflict("A test needs mail to be on, and an address to send it to.")
    destinations.send_test(destinations.mailbox_of(request.user), request.user)
    return _done(
        request, f"Your choice is saved, and a test is on its way to {request.user.email}."
    )


@require_POST
@reviewers_only
def set_away(request: PageRequest) -> HttpResponse:
    form = AwayForm(request.POST)
    if not form.is_valid():
        return _page(request, 422, away_form=form)
    user = users.change_user(request.user, request.user, form.cleaned_data)
    return _done(request, "You are marked as away." if user.is_away else "You are marked as here.")


@require_POST
@sensitive_post_parameters()
def change_password(request: PageRequest) -> HttpResponse:
    form = PasswordForm(request, request.POST)
    if not form.is_valid():
        return _page(request, 422, password_form=form)
    users.set_password(request.user, form.cleaned_data["new_password1"], request.user)
    update_session_auth_hash(request, request.user)
    response = _done(request, "Your password is changed, and your other logins have ended.")
    return remember_browser(response, request.user)


def create_token(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        token = users.issue_token(request.user, request.user)
        return shown_once.redirect_to_show(request, request.path, token)
    if request.method == "GET" and shown_once.PARAMETER in request.GET:
        return render(request, "account/new_token.html", {"token": shown_once.take(request)})
    return HttpResponseNotAllowed(["POST"])


@require_POST
def revoke_token(request: PageRequest, pk: int) -> HttpResponse:
    token = request.user.tokens.filter(pk=pk).first()
    if token is None:
        raise NotFound("You have no such token.")
    users.revoke_token(token, request.user)
    return _done(request, f"Revoked {token}")


def _done(request: PageRequest, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("account")


def _page(request: PageRequest, status: int = 200, **refused_form: Any) -> HttpResponse:
    user = request.user
    mailbox = Destination.objects.filter(user=user).first() or Destination(user=user)
    tried = Delivery.objects.filter(destination__user=user, attempted_at__isnull=False)
    tokens = list(user.tokens.filter(revoked_at=None).order_by("-created_at"))
    signing_in = SignInSettings.current()
    roles = signing_in.second_factor_roles
    context = {
        "refused_tokens": [t for t in tokens if lacks_second_factor(user, t.created_at, roles)],
        "email_form": EmailForm(request, initial={"email": user.email}),
        "mail_form": MailForm(initial={"topics": topics_of(mailbox)}),
        "password_form": PasswordForm(request),
        "away_form": AwayForm(initial={"back_on": user.back_on if user.is_away else None}),
        "has_password": admission.logs_in_with_password(user),
        "has_provider": bool(settings.HITL_OIDC_ISSUER),
        "is_connected": admission.is_connected(user),
        "has_slack": SlackApp.objects.exists(),
        "mail_is_on": settings.HITL_MAIL,
        "last_mail": tried.exclude(status=DeliveryStatus.SKIPPED).order_by("attempted_at").last(),
        "tokens": tokens,
    }
    return render(request, "account/account.html", context | refused_form, status=status)
