from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.values.text import storable
from approvals.views.access import way_back

_HEADINGS = {403: "Not allowed", 404: "Not found", 409: "Things have moved on"}


def error_page(request: HttpRequest, status: int, message: str, back: str = "") -> HttpResponse:
    if request.headers.get("HX-Request"):
        return plain_error(status, message)
    heading = _HEADINGS.get(status, "That did not work")
    context = {"heading": heading, "message": message, "back": back}
    return render(request, "error.html", context, status=status)


def plain_error(status: int, message: str) -> HttpResponse:
    """A page's script shows these as a notice, and swaps nothing."""
    return HttpResponse(storable(message), "text/plain; charset=utf-8", status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice, back = "Open its page again, and fill it in anew.", ""  # pages are never cached
    if request.headers.get("HX-Request"):
        advice = "Copy what you typed, and reload the page."
    elif "draft" in request.POST:
        back = way_back(request)
        advice = "Go back to its page, where what you typed is kept, apart from secrets."
    message = f"The form is out of date, so nothing was saved. {advice} {reason}"
    return error_page(request, 403, message, back)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_page(request, 404, "There is no page at this address.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """As plain text: a page would read the broken request again."""
    status, message = 400, "The request could not be read."
    if isinstance(exception, DisallowedHost):
        message = "The site does not answer under this host name. Set HITL_BASE_URL to its address."
    elif isinstance(exception, RequestDataTooBig):
        megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
        status, message = 413, f"A form may hold up to {megabytes} MB. Nothing was saved."
    return plain_error(status, message)
