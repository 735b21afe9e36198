"""Make and change users, their groups and their API tokens."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from django.contrib.auth.models import Group
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core import grants
from approvals.core.errors import Conflict, Invalid
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy
from approvals.core.reviews.permissions import group_named
from approvals.models import ApiToken, Quorum, Review, Role, User
from approvals.sql.compiled import compiled_once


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
    admins = User.objects.filter(role=Role.ADMIN, is_active=True)
    if [admin for admin in admins if admin.has_usable_password()] == [user]:
        raise Conflict(f"{user} is the last admin who can log in. Make another admin first.")


@transaction.atomic
def change_user(user: User, actor: audit.Actor, changes: Mapping[str, Any]) -> User:
    """Takes email, role, is_active and groups. Returns the user as stored."""
    check_an_admin_remains(user, changes)
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    before, could_review = _details(user), user.can_review
    fields = [name for name in ("email", "role", "is_active") if name in changes]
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
    return user


@transaction.atomic
def set_password(user: User, password: str, actor: audit.Actor) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    audit.record("user.password_set", actor=actor, user=user.username)


@transaction.atomic
def add_group(name: str, actor: audit.Actor) -> Group:
    group = group_named(name)
    audit.record("group.added", actor=actor, group=group.name)
    return group


@transaction.atomic
def set_membership(user: User, group: Group, actor: audit.Actor, *, member: bool) -> None:
    (user.groups.add if member else user.groups.remove)(group)
    kind = "group.joined" if member else "group.left"
    audit.record(kind, actor=actor, group=group.name, user=user.username)


def group_is_in_use(group: Group) -> bool:
    policy = active_policy()
    named = [policy.review.escalate_to, *(rule.group for rule in policy.rules)]
    return (
        group.name.casefold() in {name.casefold() for name in named if name}
        or User.objects.filter(groups=group).exists()
        or Quorum.objects.filter(group=group).exists()
        or Review.objects.filter(escalated_to=group).exists()
    )


@transaction.atomic
def remove_group(group: Group, actor: audit.Actor) -> None:
    if group_is_in_use(group):
        raise Conflict(f"{group} has members, or the policy or a review names it.")
    audit.record("group.removed", actor=actor, group=group.name)
    group.delete()


def _details(user: User) -> dict[str, Any]:
    groups = sorted(user.groups.values_list("name", flat=True))
    return {"email": user.email, "role": user.role, "active": user.is_active, "groups": groups}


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
