"""Where django-allauth lets a site differ from its defaults. Settings name these classes."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from approvals.accounts.signing_in import sessions
from approvals.encryption import decrypt_text, encrypt_text


class AccountAdapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": "That username and password do not match an active account.",
        "too_many_login_attempts": "Too many wrong codes. Try again in 15 minutes.",
        "rate_limited": "Too many wrong codes. Try again in 15 minutes.",
    }

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        """django-axes counts wrong passwords, in a way that lets no stranger lock a person out."""

    def post_login(self, request: HttpRequest, user: Any, **how: Any) -> Any:
        sessions.note_login(request, (how["signal_kwargs"] or {}).get("method", "password"))
        return super().post_login(request, user, **how)

    def is_reauthentication_required(self, **_: Any) -> bool:
        return not sessions.is_recent(self.request)

    def get_reauthentication_methods(self, user: Any) -> list[dict[str, str]]:
        """Logging in again works alike for every way of logging in."""
        return [{"id": "login", "url": reverse("account_login")}]

    def is_safe_url(self, url: str) -> bool:
        return url_has_allowed_host_and_scheme(url, {self.request.get_host()})

    def add_message(self, *_: Any, **__: Any) -> None:
        """The next page shows what has happened."""


class SecondFactorAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That was not accepted. A code works only once, so try the next one."
    }

    def encrypt(self, text: str) -> str:
        return encrypt_text(text)

    def decrypt(self, encrypted_text: str) -> str:
        return decrypt_text(encrypted_text)

    def get_totp_label(self, user: Any) -> str:
        return str(user)

    def generate_authenticator_name(self, user: Any, type: str) -> str:
        return "Passkey"
