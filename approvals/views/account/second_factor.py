"""allauth's pages for second factors, and the check that a login has had one."""

from typing import Any

from allauth.core import context
from allauth.mfa.base import views as base
from allauth.mfa.recovery_codes import views as codes
from allauth.mfa.totp import views as totp
from allauth.mfa.totp.forms import ActivateTOTPForm
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY, get_totp_secret
from allauth.mfa.webauthn import views as passkeys
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse, reverse_lazy

from approvals.accounts.signing_in import sessions
from approvals.models import SignInSettings, User
from approvals.views.errors import plain_error


class AddAppForm(ActivateTOTPForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """It keeps its key, since a phone may reload the page while the app is open."""
        key = get_totp_secret()
        super().__init__(*args, **kwargs)
        self.secret = context.request.session[SECRET_SESSION_KEY] = key


_remove_passkey = passkeys.RemoveWebAuthnView.as_view(success_url=reverse_lazy("mfa_index"))

urlpatterns = [
    path("", base.index, name="mfa_index"),
    path("app/", totp.activate_totp, name="mfa_activate_totp"),
    path("app/remove/", totp.deactivate_totp, name="mfa_deactivate_totp"),
    path("passkey/", passkeys.add_webauthn, name="mfa_add_webauthn"),
    path("passkey/<int:pk>/remove/", _remove_passkey, name="mfa_remove_webauthn"),
    path("codes/", codes.view_recovery_codes, name="mfa_view_recovery_codes"),
    path("codes/new/", codes.generate_recovery_codes, name="mfa_generate_recovery_codes"),
]


def check_login(request: HttpRequest) -> HttpResponse | None:
    """Before every page, admin's too. It may end the login."""
    user = request.user
    if not isinstance(user, User):
        return None
    settings = SignInSettings.current()
    if not sessions.is_still_allowed(request, user, settings):
        logout(request)
        return None
    if user.second_factor_since or user.role not in settings.second_factor_roles:
        return None
    if request.path.startswith((reverse("mfa_index"), reverse("logout"))):
        return None
    if request.headers.get("HX-Request") or request.method not in ("GET", "HEAD"):
        cause = "Nothing was done: your role now needs a second factor."
        return plain_error(403, f"{cause} Set one up in another tab, then try again.")
    return redirect("mfa_index")
