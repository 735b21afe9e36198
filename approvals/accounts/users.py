"""Make and change users and their API tokens."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet, Subquery
from django.utils import timezone

from approvals import audit
from approvals.accounts.signing_in.claims import provider_id
from approvals.core import grants, team_changes
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.locks import lock_name
from approvals.core.reviews.permissions import group_named
from approvals.models import ApiToken, Role, SignInSettings, User
from approvals.models.signing_in import lacks_second_factor
from approvals.sql.compiled import compiled_once

_FIELDS = ("email", "email_is_verified", "role", "is_active", "deactivated_by", "back_on")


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


def account_named(name: str, role: str, actor: audit.Actor) -> User:
    """For one that the site makes when it is first needed. Call in a transaction."""
    lock_name(f"user:{name}")
    return User.objects.filter(username__iexact=name).first() or add_user(name, role, actor=actor)


def check_an_admin_remains(user: User, changes: Mapping[str, Any]) -> None:
    """Call in the transaction that makes the changes, or two admins could remove each other."""
    if changes.get("role", Role.ADMIN) == Role.ADMIN and changes.get("is_active", True):
        return
    lock_name("admins")
    admins, passwords = (
        User.objects.filter(role=Role.ADMIN, is_active=True),
        SignInSettings.current().passwords,
    )
    connected = set(admins.filter(socialaccount__provider=provider_id()))
    if [a for a in admins if a in connected or (passwords and a.has_usable_password())] == [user]:
        raise Conflict(f"{user} is the last admin who can log in. Make another admin first.")


@transaction.atomic
def change_user(user: User, actor: audit.Actor, changes: Mapping[str, Any]) -> User:
    """Takes groups and what `_FIELDS` lists. Returns the user as stored."""
    check_an_admin_remains(user, changes)
    return change_as_provider_says(user, actor, changes)


@transaction.atomic
def change_as_provider_says(user: User, actor: audit.Actor, changes: Mapping[str, Any]) -> User:
    """Even for the last admin: someone who has left must lose their access."""
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    before, could_review = _details(user), user.can_review
    if "is_active" in changes:
        changes = {"deactivated_by": "", **changes}
    if changes.get("email", user.email) != user.email:
        changes = {"email_is_verified": False, **changes}
    fields = [name for name in _FIELDS if name in changes]
    for name in fields:
        setattr(user, name, changes[name])
    if not user.is_active:  # saving would revoke them too, but without an event for each
        for token in user.tokens.filter(revoked_at=None):
            revoke_token(token, actor)
    user.save(update_fields=fields)
    if not (could_review and user.can_review):  # on regaining the right too, for any that was left
        grants.revoke_all_of(user, actor)
    if "groups" in changes:
        user.groups.set(changes["groups"])
    after = _details(user)
    if changed := {k: {"old": before[k], "new": v} for k, v in after.items() if v != before[k]}:
        audit.record("user.changed", actor=actor, user=user.username, changes=changed)
    if changed.keys() & {"role", "active", "groups"}:
        team_changes.revoke_lost_rights(actor)
    return user


@transaction.atomic
def set_password(user: User, password: str, actor: audit.Actor) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    audit.record("user.password_set", actor=actor, user=user.username)


def _details(user: User) -> dict[str, Any]:
    groups = sorted(user.groups.values_list("name", flat=True))
    return {
        "email": user.email,
        "email_is_verified": user.email_is_verified,
        "role": user.role,
        "active": user.is_active,
        "groups": groups,
        "back_on": str(user.back_on or ""),
    }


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
    user: Any = next(iter(_owner_of(token_digest(token))), None)
    if user and lacks_second_factor(user, user.token_made_at, user.second_factor_roles):
        raise Forbidden(
            f"The role of {user} needs a second factor, and this token was made without one. "
            "Log in, set one up, and make a new token."
        )
    return user  # type: ignore[no-any-return]


@compiled_once
def _owner_of(digest: str) -> QuerySet[User]:
    owners = User.objects.filter(is_active=True, tokens__digest=digest, tokens__revoked_at=None)
    roles = Subquery(SignInSettings.objects.values("second_factor_roles"))
    return owners.annotate(token_made_at=F("tokens__created_at"), second_factor_roles=roles)


def token_digest(token: str) -> str:
    # A fast hash is enough: the token is 256 random bits, not a password.
    return hashlib.sha256(token.strip().encode()).hexdigest()
