"""Every error is `{"detail": "…", "errors": {"field": "…"}}`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError

from approvals.api.access import View
from approvals.core.errors import (
    BodyTooLarge,
    Invalid,
    NotFound,
    Refusal,
    UnknownCaller,
    Unsupported,
)
from approvals.values.changes import place, sentence_of


def reply_to(refusal: Refusal) -> HttpResponse:
    return JsonResponse(refusal.to_json(), status=refusal.status, headers=dict(refusal.headers))


def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    errors = {}
    for found in error.errors:
        source, *path = found["loc"]
        if source == "path":
            return reply_to(NotFound("There is nothing with this id."))
        if source == "body":
            path = path[1:]  # the view's own name for the body
        errors[place(path) or source] = sentence_of(found)
    return reply_to(Invalid(errors))


def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, ValueError):  # Ninja wraps what the JSON parser said
        return reply_to(Invalid({"body": str(error.__cause__)}))
    return JsonResponse(Refusal(error).to_json(), status=error.status_code)


HANDLERS: dict[type[Exception], Callable[[HttpRequest, Any], HttpResponse]] = {
    Refusal: lambda _, refusal: reply_to(refusal),
    ValidationError: _invalid,
    HttpError: _unreadable,
    AuthenticationError: lambda *_: reply_to(UnknownCaller()),
    RequestDataTooBig: lambda *_: reply_to(BodyTooLarge()),
}


def errors_as_json(view: View) -> View:
    """Ninja calls no handler for a 405, or for an error on the way to its documentation."""

    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            reply = view(request, *args, **kwargs)
        except Refusal as refusal:
            return reply_to(refusal)
        if reply.status_code == 405:
            allowed = reply["Allow"]
            reply = reply_to(Unsupported(f"This route takes {allowed}, not {request.method}."))
            reply["Allow"] = allowed
        return reply

    return checked
