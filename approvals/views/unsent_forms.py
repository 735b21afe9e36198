"""Say that nothing was done, when a form's login had ended or its address is merely opened."""

from urllib.parse import urlencode, urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from approvals.models import KillSwitch
from approvals.views.access import way_back
from approvals.views.errors import plain_error

# Added to the form's address for the way through the login page. It holds the form's own page.
_UNSENT = "unsent"


def to_login(request: HttpRequest) -> HttpResponse:
    if request.path in (reverse("logout"), reverse("admin:logout")):
        return redirect("account_login")
    messages.warning(request, f"Your login had ended. {_heading(request)}.")
    return redirect_to_login(f"{request.path}?{urlencode({_UNSENT: way_back(request)})}")


def after_login(request: HttpRequest) -> HttpResponse | None:
    if request.method != "GET" or _UNSENT not in request.GET or not request.user.is_authenticated:
        return None
    return _page(request, "Your login had ended when you pressed the button.", request.GET[_UNSENT])


def wrong_method(request: HttpRequest, allowed: str) -> HttpResponse:
    if request.method == "GET" and not request.headers.get("HX-Request"):
        back = way_back(request)
        back = "" if urlsplit(back).path == request.path else back  # it would lead here again
        return _page(request, "This address works only from its button.", back)
    response = plain_error(405, f"Nothing was done. This address takes {allowed}.")
    response["Allow"] = allowed
    return response


def _page(request: HttpRequest, cause: str, back: str) -> HttpResponse:
    is_ours = url_has_allowed_host_and_scheme(back, {request.get_host()})
    if not is_ours or urlsplit(back).path == reverse("account_login"):
        back = reverse("queue")
    context = {
        "heading": _heading(request),
        "cause": cause,
        "back": back,
        "was_to_stop": _was_to_stop(request),
        "all_stopped": KillSwitch.objects.on_everything().exists(),
    }
    return render(request, "unsent_form.html", context)


def _heading(request: HttpRequest) -> str:
    return "Nothing was stopped" if _was_to_stop(request) else "Nothing was done"


def _was_to_stop(request: HttpRequest) -> bool:
    return request.path == reverse("kill_switch_engage")
