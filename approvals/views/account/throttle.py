"""How django-axes counts wrong passwords: by name, network address and browser.

Behind a proxy everyone has the same address. So a browser that has logged in before is counted
apart, and a stranger's guesses cannot lock its owner out.
"""

import secrets
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.http import HttpRequest, HttpResponse

from approvals.models import User
from approvals.values.text import period

COOKIE = "hitl_browser"
REMEMBER_FOR = timedelta(days=365)
LOCKED_OUT = f"Too many wrong passwords. Try again in {period(settings.AXES_COOLOFF_TIME)}."


def counted_name(request: HttpRequest, credentials: Mapping[str, Any] | None) -> str:
    name = _folded((credentials or {}).get("username") or "")
    browser = request.get_signed_cookie(COOKIE, None, salt=name, max_age=REMEMBER_FOR)
    return f"{name} {browser or 'unknown'}"


def remember_browser(response: HttpResponse, user: User) -> HttpResponse:
    response.set_signed_cookie(
        COOKIE,
        secrets.token_hex(8),
        salt=_folded(user.username),
        max_age=REMEMBER_FOR,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def is_locked_out(request: HttpRequest) -> bool:
    return bool(getattr(request, "axes_locked_out", False))


def keep_response(request: HttpRequest, response: HttpResponse, credentials: Any) -> HttpResponse:
    """Our forms explain a lock-out themselves, so axes has no page to put in their place."""
    return response


class EndLockOut:
    """Among the password validators, since Django tells those of every password that is set."""

    def password_changed(self, password: str, user: User) -> None:
        AccessAttempt.objects.filter(username__startswith=f"{_folded(user.username)} ").delete()

    def validate(self, password: str, user: User | None = None) -> None:
        pass

    def get_help_text(self) -> str:
        return ""


def _folded(name: str) -> str:
    # Through upper case, as PostgreSQL compares names, or a dotless i would earn more guesses.
    return name.strip().upper().casefold()[:200]
