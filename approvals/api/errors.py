"""Every error is `{"detail": "…", "errors": {"field": "…"}}`."""

from collections.abc import Mapping
from functools import singledispatch

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError, Throttled, ValidationError

from approvals.services.errors import Invalid, Refusal
from approvals.values.changes import place

HANDLED = (Refusal, ValidationError, HttpError, AuthenticationError, RequestDataTooBig)


def reply_to(request: HttpRequest, error: object) -> HttpResponse:
    return _reply(error)


def error_reply(status: int, detail: str, errors: Mapping[str, str] | None = None) -> HttpResponse:
    return JsonResponse({"detail": detail, "errors": errors or {}}, status=status)


@singledispatch
def _reply(error: object) -> HttpResponse:
    assert isinstance(error, Refusal)  # the other kinds are registered below
    return error_reply(error.status, str(error), getattr(error, "errors", None))


@_reply.register
def _invalid(error: ValidationError) -> HttpResponse:
    errors = {}
    for found in error.errors:
        source, *path = found["loc"]
        if source == "path":
            return error_reply(404, "There is nothing with this id.")
        if source == "body":
            path = path[1:]  # the view's own name for the body
        errors[place(path) or source] = found["msg"].removeprefix("Value error, ").rstrip(".") + "."
    return _reply(Invalid(errors))


@_reply.register
def _unreadable(error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, ValueError):  # Ninja wraps what the JSON parser said
        return _reply(Invalid({"body": str(error.__cause__)}))
    return error_reply(error.status_code, str(error))


@_reply.register
def _unknown_caller(error: AuthenticationError) -> HttpResponse:
    reply = error_reply(401, "Send a valid token as `Authorization: Bearer TOKEN`.")
    reply["WWW-Authenticate"] = "Bearer"
    return reply


@_reply.register
def _too_often(error: Throttled) -> HttpResponse:
    limit = settings.HITL_REQUESTS_PER_MINUTE
    reply = error_reply(429, f"A token may make {limit:,} requests a minute.")
    reply["Retry-After"] = str(error.wait)
    return reply


@_reply.register
def _too_big(error: RequestDataTooBig) -> HttpResponse:
    return error_reply(413, f"A body may be up to {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MB.")
