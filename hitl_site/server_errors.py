"""The reply to a request that raised. It is made without the database."""

import sys

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers

from approvals.api.errors import error_reply
from approvals.views.errors import plain_error
from hitl_site.outages import drop_connection, outage_behind

RETRY_AFTER_SECONDS = 10


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, and logs that itself."""
    if outage := outage_behind(sys.exception()):
        drop_connection()
        return unavailable(request, outage)
    if _is_for_the_api(request):
        return error_reply(500, "The server could not finish that. The cause is in its log.")
    return HttpResponse(render_to_string("500.html"), status=500)


def unavailable(request: HttpRequest, outage: str) -> HttpResponse:
    message = f"The site cannot use its data just now: {outage}."
    if _is_for_the_api(request):
        reply = error_reply(503, message)
    elif request.headers.get("HX-Request"):
        reply = plain_error(503, message)
    else:
        reply = HttpResponse(render_to_string("503.html", {"message": message}), status=503)
    reply["Retry-After"] = str(RETRY_AFTER_SECONDS)
    add_never_cache_headers(reply)
    return reply


def _is_for_the_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/v1/")
