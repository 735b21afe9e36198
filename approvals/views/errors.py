from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

_HEADINGS = {403: "Not allowed", 404: "Not found", 409: "Too late", 422: "That did not work"}


def error_page(request: HttpRequest, status: int, message: str) -> HttpResponse:
    heading = _HEADINGS.get(status) or HTTPStatus(status).phrase
    return render(request, "error.html", {"heading": heading, "message": message}, status=status)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Go back, copy what you typed, reload the page and try again."
    return error_page(request, 403, f"The form could not be trusted. {reason} {advice}")
