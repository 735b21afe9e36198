"""Every error is `{"detail": "…", "errors": {"field": "…"}}`."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from ninja.errors import AuthenticationError, HttpError, Throttled, ValidationError

from approvals.api.access import View
from approvals.core.errors import Invalid, Refusal
from approvals.values.changes import place


def error_reply(status: int, detail: str, errors: Mapping[str, str] | None = None) -> HttpResponse:
    return JsonResponse({"detail": detail, "errors": errors or {}}, status=status)


def _refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    return error_reply(error.status, str(error), getattr(error, "errors", None))


def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    errors = {}
    for found in error.errors:
        source, *path = found["loc"]
        if source == "path":
            return error_reply(404, "There is nothing with this id.")
        if source == "body":
            path = path[1:]  # the view's own name for the body
        errors[place(path) or source] = found["msg"].removeprefix("Value error, ").rstrip(".") + "."
    return _refused(request, Invalid(errors))


def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, ValueError):  # Ninja wraps what the JSON parser said
        return _refused(request, Invalid({"body": str(error.__cause__)}))
    return error_reply(error.status_code, str(error))


def _unknown_caller(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    reply = error_reply(401, "Send a valid token as `Authorization: Bearer TOKEN`.")
    reply["WWW-Authenticate"] = "Bearer"
    return reply


def _too_often(request: HttpRequest, error: Throttled) -> HttpResponse:
    reply = error_reply(429, str(error))
    reply["Retry-After"] = str(error.wait)
    return reply


def _too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return error_reply(413, f"A body may be up to {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MB.")


HANDLERS: dict[type[Exception], Callable[[HttpRequest, Any], HttpResponse]] = {
    Refusal: _refused,
    ValidationError: _invalid,
    HttpError: _unreadable,
    AuthenticationError: _unknown_caller,
    Throttled: _too_often,
    RequestDataTooBig: _too_big,
}


def errors_as_json(view: View) -> View:
    """Ninja calls no handler for a 405, or for an error on the way to its documentation."""

    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            reply = view(request, *args, **kwargs)
        except Throttled as error:
            return _too_often(request, error)
        if reply.status_code == 405:
            allowed = reply["Allow"]
            reply = error_reply(405, f"This route takes {allowed}, not {request.method}.")
            reply["Allow"] = allowed
        return reply

    return checked
