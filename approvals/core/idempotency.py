import hashlib
import json
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction

from approvals.core.errors import Conflict, Invalid
from approvals.core.locks import lock_name
from approvals.models import IdempotentRequest, User


class KeyTaken(Conflict):
    def __init__(self, made: UUID) -> None:
        super().__init__("This Idempotency-Key was already used for a different request.")
        self.made = made


def make_once(user: User, key: str | None, request: Any, make: Callable[[], UUID]) -> UUID:
    """Call `make` once for this key; a repeat gets the id of what the first call made."""
    if not key:
        return make()
    with transaction.atomic():
        if (made := made_before(user, key, request)) is None:
            remember(user, key, request, made := make())
    return made


def made_before(user: User, key: str | None, request: Any) -> UUID | None:
    """Locks the key, so call `remember` in the same transaction."""
    if not key:
        return None
    if len(key) > 255 or not key.isprintable():
        raise Invalid({"Idempotency-Key": "Use up to 255 printable characters."})
    lock_name(f"request:{user.pk}:{key}")
    earlier = IdempotentRequest.objects.filter(user=user, key=key).first()
    if earlier and earlier.digest != _digest(request):
        raise KeyTaken(earlier.result_id)
    return earlier.result_id if earlier else None


def remember(user: User, key: str | None, request: Any, made: UUID) -> None:
    if key:
        IdempotentRequest.objects.create(
            user=user, key=key, digest=_digest(request), result_id=made
        )


def _digest(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True, default=str).encode()).hexdigest()
