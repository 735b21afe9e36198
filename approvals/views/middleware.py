from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.urls import reverse
from django.utils.cache import add_never_cache_headers, patch_vary_headers

from approvals.core.errors import Refusal
from approvals.core.heartbeats import is_any_worker_alive
from approvals.core.runs.wakeups import MOST_COUNTED, backlog
from approvals.core.visibility import READ_ONLY, visibility_of
from approvals.insights.second_opinion import suspension
from approvals.models import KillSwitch, SignInSettings
from approvals.views import unsent_forms
from approvals.views.account.second_factor import check_login
from approvals.views.errors import error_page, plain_error


class PageMiddleware(LoginRequiredMiddleware):
    """What every page shares: it needs a login, is never cached, and explains a refusal."""

    def process_view(self, request: HttpRequest, *view: Any) -> Any:
        if not getattr(view[0], "login_required", True):
            return unsent_forms.after_login(request)
        return (
            check_login(request)
            or super().process_view(request, *view)
            or unsent_forms.after_login(request)
            or _refuse_auditors_form(request)
        )

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        if request.headers.get("HX-Request"):
            # Going to the login page would throw away whatever is being typed.
            return plain_error(401, "You are logged out. Reload the page to log in again.")
        if request.method == "POST":
            return unsent_forms.to_login(request)
        return super().handle_no_permission(request, view_func)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return error_page(request, error.status, str(error)) if isinstance(error, Refusal) else None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        if isinstance(response, HttpResponseNotAllowed):  # the API has made its own JSON by now
            response = unsent_forms.wrong_method(request, allowed=response["Allow"])
        add_never_cache_headers(response)
        patch_vary_headers(response, ["HX-Request"])
        return response


def _refuse_auditors_form(request: Any) -> HttpResponse | None:
    """Here, so that no new form can forget to. Only their own account is theirs to change."""
    is_own = request.path.startswith((reverse("account"), reverse("logout")))
    is_refused = request.user.is_auditor and request.method not in ("GET", "HEAD") and not is_own
    return error_page(request, 403, READ_ONLY) if is_refused else None


def _kill_switches(request: Any) -> list[KillSwitch]:
    if not request.user.is_authenticated:
        return []
    switches = KillSwitch.objects.engaged().select_related("engaged_by")
    visible = visibility_of(request.user)
    return [s for s in switches if visible.knows_of(s.agent) and visible.knows_of_tool(s.tool)]


def every_page(request: HttpRequest) -> dict[str, Any]:
    return {
        "kill_switches": partial(_kill_switches, request),
        "is_any_worker_alive": is_any_worker_alive,  # called only by a page that has banners
        "suspensions": suspension.in_force,
        "sign_in_settings": SignInSettings.current,
        "backlog": backlog,
        "most_counted": MOST_COUNTED,
        "in_production": settings.HITL_PRODUCTION,
    }
