"""Who is calling, and how often they may."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.cache import cache
from django.http import HttpRequest, HttpResponseBase
from ninja.errors import Throttled
from ninja.security import HttpBearer

from approvals.accounts.users import token_digest, user_for_token
from approvals.models import User

View = Callable[..., HttpResponseBase]


class ApiRequest(HttpRequest):
    auth: User


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        user = user_for_token(token)
        if user:
            _count_request(token)
        return user


def _count_request(token: str) -> None:
    # A counter for each minute. Ninja's own throttle keeps and rewrites a list of every request.
    minute, second = divmod(int(time.time()), 60)
    key = f"requests:{token_digest(token)}:{minute}"
    cache.add(key, 0, timeout=120)
    if cache.incr(key) > settings.HITL_REQUESTS_PER_MINUTE:
        raise Throttled(wait=60 - second)


def login_or_token_required(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.user.is_authenticated or BearerToken()(request):
            return view(request, *args, **kwargs)
        return redirect_to_login(request.get_full_path())

    return checked
