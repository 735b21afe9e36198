"""Reset links go through the outbox, so the page answers alike whether or not one is sent."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from approvals import audit
from approvals.core.locks import lock_name
from approvals.integrations.destinations import mailbox_of
from approvals.integrations.links import link
from approvals.integrations.mail import transport as mail
from approvals.models import Delivery, Topic, User
from approvals.values.text import period

AT_MOST_EVERY = timedelta(minutes=5)


class _LinkTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        """So that a link from before a deactivation stays dead after it."""
        usual = super()._make_hash_value(user, timestamp)
        return f"{usual} {user.logins_ended}" if user.logins_ended else usual


link_tokens = _LinkTokens()


@transaction.atomic
def request_link(address: str) -> None:
    lock_name("password resets")
    for user in filter(_can_reset, User.objects.filter(email__iexact=address)):
        mailbox, since = mailbox_of(user), timezone.now() - AT_MOST_EVERY
        if not mailbox.deliveries.filter(topic=Topic.PASSWORD_RESET, created_at__gt=since).exists():
            Delivery.objects.create(destination=mailbox, topic=Topic.PASSWORD_RESET)
            audit.record("user.reset_requested", user=user.username)


def is_still_wanted(user: User, requested_at: datetime) -> bool:
    return _can_reset(user) and timezone.now() - requested_at < _lifetime()


def send_link(user: User) -> None:
    """The link is made here, so that it is never stored."""
    secret = [
        urlsafe_base64_encode(str(user.pk).encode()),
        link_tokens.make_token(user),
    ]
    context = {
        "name": user.username,
        "link": link(reverse("password_reset_confirm", args=secret)),
        "lifetime": period(_lifetime()),
    }
    body = render_to_string("mail/password_reset.txt", context)
    mail.send(user.email, "Choose a new password for HITL Review", body)


def _can_reset(user: User) -> bool:
    # A token-only account must not gain a password this way.
    return user.is_active and bool(user.email) and user.has_usable_password()


def _lifetime() -> timedelta:
    return timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT)
