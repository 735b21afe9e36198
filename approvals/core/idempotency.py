import hashlib
import json
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction

from approvals.core.errors import Conflict, Invalid
from approvals.core.locks import lock_name
from approvals.models import IdempotentRequest, User


def make_once(user: User, key: str | None, request: Any, make: Callable[[], UUID]) -> UUID:
    """Call `make` once for this key; a repeat gets the id of what the first call made."""
    if not key:
        return make()
    if len(key) > 255 or not key.isprintable():
        raise Invalid({"Idempotency-Key": "Use up to 255 printable characters."})
    digest = hashlib.sha256(json.dumps(request, sort_keys=True, default=str).encode()).hexdigest()
    with transaction.atomic():
        lock_name(f"request:{user.pk}:{key}")
        earlier = IdempotentRequest.objects.filter(user=user, key=key).first()
        if earlier is None:
            return IdempotentRequest.objects.create(
                user=user, key=key, digest=digest, result_id=make()
            ).result_id
    if earlier.digest != digest:
        raise Conflict("This Idempotency-Key was already used for a different request.")
    return earlier.result_id
