"""The pages for someone who is not logged in."""

from typing import Any

from allauth.account import forms as allauth_forms
from allauth.account import views as allauth_views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.accounts import users
from approvals.accounts.signing_in import admission, recovery, sessions
from approvals.core.errors import Forbidden
from approvals.integrations.mail import password_reset
from approvals.models import SignInSettings, User
from approvals.views.account.forms import AddressForm, NewPasswordForm
from approvals.views.account.throttle import LOCKED_OUT, is_locked_out, remember_browser

PASSWORDS_ARE_OFF = "Passwords are turned off on this site. Use single sign-on."
_IS_CONNECTED = "This account is connected to the provider, so it logs in with single sign-on."


class LoginForm(allauth_forms.LoginForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].widget.attrs = {"autocomplete": "username", "autocapitalize": "none"}
        self.fields["login"].widget.attrs |= {"id": "id_username", "autofocus": True}
        self.fields["password"].widget.attrs.pop("placeholder")

    def add_prefix(self, field_name: str) -> str:
        """Password managers have stored it under this name."""
        return "username" if field_name == "login" else field_name


class Login(allauth_views.LoginView):
    form_class = LoginForm

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if SignInSettings.current().passwords:
            return super().post(request, *args, **kwargs)
        return self._refuse(LoginForm(), PASSWORDS_ARE_OFF, 403)

    def form_valid(self, form: Any) -> Any:
        if admission.is_connected(form.user):  # a password would keep a role that they have lost
            return self._refuse(form, _IS_CONNECTED, 403)
        sessions.end_earlier_login(self.request)
        return remember_browser(super().form_valid(form), form.user)

    def form_invalid(self, form: Any) -> Any:
        if is_locked_out(self.request):
            return self._refuse(form, LOCKED_OUT, 429)
        return super().form_invalid(form)

    def get_context_data(self, **more: Any) -> Any:
        more["has_no_people"] = not User.objects.people().exists()
        more["takes_passwords"] = SignInSettings.current().passwords
        return super().get_context_data(has_provider=bool(settings.HITL_OIDC_ISSUER), **more)

    def _refuse(self, form: Any, refusal: str, status: int) -> Any:
        context = self.get_context_data(form=form, refusal=refusal)
        return self.render_to_response(context, status=status)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def recover(request: HttpRequest, pk: int, token: str) -> HttpResponse:
    """It takes a button, since a chat program opens every link that it is shown."""
    user = recovery.user_for(pk, token)
    if user and request.method == "POST":
        return sessions.log_in(request, user, "link", None)
    return render(request, "account/recover.html", {"person": user})


def _check_passwords_are_on() -> None:
    if not SignInSettings.current().passwords:
        raise Forbidden(PASSWORDS_ARE_OFF)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def ask_for_reset(request: HttpRequest) -> HttpResponse:
    _check_passwords_are_on()
    form = AddressForm(request.POST if request.method == "POST" else None)
    if settings.HITL_MAIL and form.is_valid():
        password_reset.request_link(form.cleaned_data["email"])
        messages.success(request, "If an account has that address, a link is on its way to it.")
        return redirect("account_login")
    context = {"form": form, "mail_is_on": settings.HITL_MAIL}
    return render(request, "account/reset.html", context, status=422 if form.errors else 200)


class ChooseNewPassword(auth_views.PasswordResetConfirmView):
    template_name = "account/new_password.html"
    form_class = NewPasswordForm  # type: ignore[assignment]
    token_generator = password_reset.link_tokens

    def get_user(self, uidb64: str) -> Any:
        _check_passwords_are_on()
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def form_valid(self, form: Any) -> HttpResponse:
        users.set_password(form.user, form.cleaned_data["new_password1"], form.user)
        del self.request.session[auth_views.INTERNAL_RESET_SESSION_TOKEN]
        messages.success(self.request, "Your password is changed. Log in with it.")
        # This is also the way in for someone whom a stranger's guesses have locked out.
        return remember_browser(redirect("account_login"), form.user)
