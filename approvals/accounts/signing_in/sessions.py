"""What a login remembers of how it was made, and when that stops being enough."""

import time
from datetime import timedelta
from typing import Literal

from allauth.account.utils import perform_login
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse

from approvals.models import SignInSettings, User

Method = Literal["password", "provider", "link"]

# The provider's groups are read only at a login.
PROVIDER_LOGIN_LASTS = timedelta(hours=12)
# So that an unlocked laptop is not enough to add a way into an account.
RECENT = timedelta(minutes=15)
_METHOD, _TIME, _SECOND_FACTOR = "login_method", "login_time", "second_factor_of"


def log_in(request: HttpRequest, user: User, method: Method, next_url: str | None) -> HttpResponse:
    """Leads to the page for the second factor, if the user has one."""
    end_earlier_login(request)
    response: HttpResponse = perform_login(
        request, user, redirect_url=next_url, signal_kwargs={"method": method}
    )
    return response


def end_earlier_login(request: HttpRequest) -> None:
    """allauth asks for a second factor only of someone who is not logged in."""
    if request.user.is_authenticated:
        logout(request)


def note_login(request: HttpRequest, method: Method) -> None:
    request.session.update({_METHOD: method, _TIME: time.time()})
    if method != "password":
        request.session.set_expiry(PROVIDER_LOGIN_LASTS)


def note_second_factor(request: HttpRequest, user: User) -> None:
    request.session[_SECOND_FACTOR] = user.pk


def is_recent(request: HttpRequest) -> bool:
    return bool(time.time() - request.session.get(_TIME, 0) < RECENT.total_seconds())


def is_by_provider(request: HttpRequest) -> bool:
    return request.session.get(_METHOD) == "provider"


def is_still_allowed(request: HttpRequest, user: User, settings: SignInSettings) -> bool:
    """A login that would be refused today has ended."""
    if user.second_factor_since and request.session.get(_SECOND_FACTOR) != user.pk:
        return False
    return settings.passwords or request.session.get(_METHOD, "password") != "password"
