"""The reply to a request that raised. It is made without the database."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers

from approvals.api.errors import reply_to
from approvals.core.errors import Refusal, Unavailable
from approvals.core.outages import refusal_for
from approvals.views.errors import plain_error


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, and logs that itself."""
    return failure_reply(request, refusal_for(sys.exception()))


def failure_reply(request: HttpRequest, failure: Refusal) -> HttpResponse:
    if request.path_info.startswith("/api/v1/"):
        reply = reply_to(failure)
    elif request.headers.get("HX-Request") and isinstance(failure, Unavailable):
        reply = plain_error(failure.status, str(failure))
    else:
        page = render_to_string(f"{failure.status}.html", {"message": failure})
        reply = HttpResponse(page, status=failure.status)
    for name, value in failure.headers.items():
        reply[name] = value
    add_never_cache_headers(reply)
    return reply
