"""Keep a user's record in step with the authenticators that allauth stores for them."""

from typing import Any

from allauth.core import ratelimit
from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from approvals import audit
from approvals.accounts.signing_in import sessions
from approvals.encryption import decrypt_text, encrypt_text
from approvals.models import User

_KINDS = {"totp": "authenticator app", "webauthn": "passkey", "recovery_codes": "recovery codes"}


@receiver(signals.authenticator_used)
def _used(request: HttpRequest, user: User, **_: Any) -> None:
    sessions.note_second_factor(request, user)


@receiver([signals.authenticator_added, signals.authenticator_reset])
def _added(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    sessions.note_second_factor(request, user)
    _record("user.second_factor_added", user, user, _KINDS[authenticator.type])


@receiver(signals.authenticator_removed)
def _removed(user: User, authenticator: Authenticator, **_: Any) -> None:
    _record("user.second_factor_removed", user, user, _KINDS[authenticator.type])


@transaction.atomic
def remove_all(user: User, actor: audit.Actor) -> None:
    """For someone who has lost theirs. Whoever found it may be logged in, so logins end too."""
    if Authenticator.objects.filter(user=user).delete()[0]:
        _record("user.second_factor_removed", user, actor, "second factors")
        user.end_logins()
        ratelimit.clear(HttpRequest(), action="login_failed", key=f"mfa-auth-user-{user.pk}")


@transaction.atomic
def _record(kind: str, user: User, actor: audit.Actor, factor: str) -> None:
    row = User.objects.filter(pk=user.pk)
    if Authenticator.objects.filter(user=user).exists():
        row.filter(second_factor_since=None).update(second_factor_since=timezone.now())
    else:
        row.update(second_factor_since=None)
    audit.record(kind, actor=actor, user=user.username, factor=factor)


def reencrypt() -> int:
    """With the first key. Returns how many secrets there are."""
    total = 0
    for pk in Authenticator.objects.values_list("pk", flat=True):
        with transaction.atomic():
            for row in Authenticator.objects.select_for_update().filter(pk=pk):
                for name in {"secret", "seed"} & row.data.keys():
                    row.data[name], total = encrypt_text(decrypt_text(row.data[name])), total + 1
                    row.save(update_fields=["data"])
    return total
