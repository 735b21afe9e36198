import hashlib
import secrets
from collections.abc import Iterable

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.errors import Invalid
from approvals.core.reviews.permissions import group_named
from approvals.models import ApiToken, User
from approvals.models.compiled import compiled_once


@transaction.atomic
def add_user(
    name: str,
    role: str,
    *,
    actor: audit.Actor,
    groups: Iterable[str] = (),
    password: str | None = None,
) -> User:
    """Without a password, the user can only use tokens."""
    user = User(username=name.strip(), role=role)
    user.set_password(password)
    try:
        user.full_clean()
        if password is not None:
            validate_password(password, user)
    except ValidationError as error:
        field = "name" if hasattr(error, "error_dict") else "password"
        raise Invalid({field: " ".join(dict.fromkeys(error.messages))}) from None
    user.save()
    memberships = [group_named(group) for group in groups]
    user.groups.set(memberships)
    audit.record(
        "user.added", actor=actor, user=user.username, role=role, groups=[*map(str, memberships)]
    )
    return user


@transaction.atomic
def issue_token(user: User, actor: audit.Actor) -> str:
    token = f"hitl_{secrets.token_urlsafe(32)}"
    stored = ApiToken.objects.create(user=user, prefix=token[:11], digest=token_digest(token))
    audit.record("token.issued", actor=actor, user=user.username, token=stored.prefix)
    return token


@transaction.atomic
def revoke_token(token: ApiToken, actor: audit.Actor) -> None:
    if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record("token.revoked", actor=actor, user=token.user.username, token=token.prefix)


def user_for_token(token: str) -> User | None:
    return next(iter(_owner_of(token_digest(token))), None)


@compiled_once
def _owner_of(digest: str) -> QuerySet[User]:
    return User.objects.filter(is_active=True, tokens__digest=digest, tokens__revoked_at=None)


def token_digest(token: str) -> str:
    # A fast hash is enough: the token is 256 random bits, not a password.
    return hashlib.sha256(token.strip().encode()).hexdigest()
