"""What admins set about signing in. Each change leaves an audit event."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction

from approvals import audit
from approvals.accounts.users import token_digest
from approvals.models import ProviderGroup, SignInSettings


@transaction.atomic
def change(changes: Mapping[str, Any], actor: audit.Actor) -> None:
    """Takes passwords, second_factor_roles and groups_claim."""
    if changes:
        SignInSettings.objects.update_or_create(defaults=dict(changes))
        audit.record("sign_in.changed", actor=actor, **changes)


@transaction.atomic
def replace_scim_token(actor: audit.Actor) -> str:
    token = f"hitl_scim_{secrets.token_urlsafe(32)}"
    SignInSettings.objects.update_or_create(defaults={"scim_token_digest": token_digest(token)})
    audit.record("sign_in.scim_token_made", actor=actor)
    return token


@transaction.atomic
def revoke_scim_token(actor: audit.Actor) -> None:
    if SignInSettings.objects.exclude(scim_token_digest="").update(scim_token_digest=""):
        audit.record("sign_in.scim_token_revoked", actor=actor)


def is_scim_token(token: str) -> bool:
    return SignInSettings.objects.filter(scim_token_digest=token_digest(token)).exists()


@transaction.atomic
def save_mapping(mapping: ProviderGroup, groups: Iterable[Group], actor: audit.Actor) -> None:
    mapping.save()
    mapping.groups.set(groups)
    _record("provider_group.mapped", mapping, actor)


@transaction.atomic
def remove_mapping(mapping: ProviderGroup, actor: audit.Actor) -> None:
    _record("provider_group.removed", mapping, actor)
    mapping.delete()


def _record(kind: str, mapping: ProviderGroup, actor: audit.Actor) -> None:
    groups = sorted(map(str, mapping.groups.all()))
    audit.record(
        kind, actor=actor, name=mapping.name, of=mapping.kind, role=mapping.role, groups=groups
    )
