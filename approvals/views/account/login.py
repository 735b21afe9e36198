"""The pages for someone who is not logged in."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.accounts import users
from approvals.integrations.mail import password_reset
from approvals.views.account.forms import AddressForm, NewPasswordForm
from approvals.views.account.throttle import LOCKED_OUT, is_locked_out, remember_browser


class Login(auth_views.LoginView):
    template_name = "login.html"

    def form_valid(self, form: Any) -> HttpResponse:
        return remember_browser(super().form_valid(form), form.get_user())

    def form_invalid(self, form: Any) -> HttpResponse:
        if not is_locked_out(self.request):
            return super().form_invalid(form)
        context = self.get_context_data(form=form, locked_out=LOCKED_OUT)
        return self.render_to_response(context, status=429)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def ask_for_reset(request: HttpRequest) -> HttpResponse:
    form = AddressForm(request.POST if request.method == "POST" else None)
    if settings.HITL_MAIL and form.is_valid():
        password_reset.request_link(form.cleaned_data["email"])
        messages.success(request, "If an account has that address, a link is on its way to it.")
        return redirect("login")
    context = {"form": form, "mail_is_on": settings.HITL_MAIL}
    return render(request, "account/reset.html", context, status=422 if form.errors else 200)


class ChooseNewPassword(auth_views.PasswordResetConfirmView):
    template_name = "account/new_password.html"
    form_class = NewPasswordForm  # type: ignore[assignment]
    token_generator = password_reset.link_tokens

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def form_valid(self, form: Any) -> HttpResponse:
        users.set_password(form.user, form.cleaned_data["new_password1"], form.user)
        del self.request.session[auth_views.INTERNAL_RESET_SESSION_TOKEN]
        messages.success(self.request, "Your password is changed. Log in with it.")
        # This is also the way in for someone whom a stranger's guesses have locked out.
        return remember_browser(redirect("login"), form.user)
