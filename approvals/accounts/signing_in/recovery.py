"""The way back in when the provider is down or wrongly set up: a link that works once."""

from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.urls import reverse

from approvals import audit
from approvals.models import User


class _Tokens(PasswordResetTokenGenerator):
    """Django's stop working at the user's next login, and after `PASSWORD_RESET_TIMEOUT`."""

    key_salt = "approvals.recovery"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{user.pk} {user.last_login} {user.get_session_auth_hash()} {timestamp}"


_tokens = _Tokens()


@transaction.atomic
def path_for(user: User) -> str:
    audit.record("user.recovery_link_made", actor=audit.TERMINAL, user=user.username)
    return reverse("recover", args=[user.pk, _tokens.make_token(user)])


def user_for(pk: int, token: str) -> User | None:
    user = User.objects.filter(pk=pk, is_active=True).first()
    return user if _tokens.check_token(user, token) else None
