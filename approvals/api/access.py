"""Who is calling."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from ninja.security import HttpBearer

from approvals.accounts.users import user_for_token
from approvals.api.rate_limit import count_request
from approvals.core.errors import Forbidden, Invalid
from approvals.core.headers import ON_BEHALF_OF
from approvals.core.visibility import READ_ONLY
from approvals.models import User

View = Callable[..., HttpResponseBase]

_NOT_BY_PERSON = (
    "These routes reach all of an account's runs, so they cannot keep to one person. Use "
    "/langgraph for that, or name the person as on_behalf_of in the body."
)


class ApiRequest(HttpRequest):
    auth: User


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        user = user_for_token(token)
        if user:
            count_request(token)
        if user and user.is_auditor and not _only_reads(request):
            raise Forbidden(READ_ONLY)
        if user and ON_BEHALF_OF in request.headers:
            raise Invalid({"HITL-On-Behalf-Of": _NOT_BY_PERSON})
        return user


def _only_reads(request: HttpRequest) -> bool:
    return request.method == "GET" or request.path == reverse("api:assess")


def login_or_token_required(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.user.is_authenticated or BearerToken()(request):
            return view(request, *args, **kwargs)
        return redirect_to_login(request.get_full_path())

    return checked
