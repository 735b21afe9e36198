"""Find or make the account of someone whom the provider has logged in, and give it its rights."""

import re
from dataclasses import dataclass
from itertools import count

from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import Q, QuerySet

from approvals import audit
from approvals.accounts import directory, users
from approvals.accounts.signing_in.claims import Claims, provider_id
from approvals.core.errors import Forbidden
from approvals.core.locks import lock_name
from approvals.models import ProviderGroup, Role, SignInSettings, User
from approvals.models.accounts import PEOPLE, TERMINAL_SUFFIX, Deactivator
from approvals.policy.vocabulary import fold

ACTOR = "single sign-on"
_NO_ROLE = "None of your groups at the provider has access here. Ask an admin to map one."
_DEACTIVATED = "Your account here has been deactivated. An admin can turn it on again."
_HAS_LEFT = "The provider has told this site, through SCIM, that you are deactivated."
_MAY_BE_THEIRS = "An account here has your name or address, and nothing shows that it is yours."
_ASK_AN_ADMIN = "An admin can give it your address, marked as verified."
_CONNECT = "If it has a password, log in with that and press Connect under Account."
_HAS_ANOTHER_IDENTITY = (
    "An account here has your address, and is connected to another identity at the provider. "
    "If it is yours, an admin can disconnect it. If not, the address is free once its owner "
    "logs in under their new one, or is deactivated."
)


@dataclass(frozen=True)
class Rights:
    role: str
    groups: set[Group]


def rights_for(claims: Claims) -> Rights | None:
    names = {
        ProviderGroup.Kind.GROUP.value: claims.groups or (),
        ProviderGroup.Kind.ADDRESS.value: {fold(claims.address)}
        if claims.address_is_verified
        else (),
        ProviderGroup.Kind.DOMAIN.value: {claims.domain},
    }
    mappings = ProviderGroup.objects.prefetch_related("groups")
    theirs = [mapping for mapping in mappings if fold(mapping.name) in names[mapping.kind]]
    role = next((role for role in reversed(PEOPLE) if any(m.role == role for m in theirs)), None)
    if role is None:
        return None
    # Or someone who reviews for one team and audits another could decide for both.
    counted = [m for m in theirs if role == Role.AUDITOR or m.role != Role.AUDITOR]
    return Rights(role.value, {group for mapping in counted for group in mapping.groups.all()})


def admit(claims: Claims, joining: int | None = None) -> User:
    """`joining` is the id of a user who is logged in, and has asked to be connected."""
    with transaction.atomic():
        lock_name(directory.LOCK)
        entries = directory.entries_for(claims.to_keep)
        if entries and not any(entry.is_active for entry in entries):
            raise Forbidden(_HAS_LEFT)
        known = connected().filter(socialaccount__uid=claims.subject).first()
        if known and joining not in (None, known.pk):
            raise Forbidden(
                f"That identity is already connected to the account {known}. "
                "An admin can disconnect it from that, and deactivate it."
            )
        if known and not known.is_active and known.deactivated_by != Deactivator.MAPPING:
            raise Forbidden(_DEACTIVATED)
        if rights := rights_for(claims):
            user = _give(known or _connect(claims, rights, joining), claims, rights)
            user.directory_entries.add(*(entry for entry in entries if entry.is_active))
            return user
        _check_claim_is_sent(claims)
        if known:  # which ends their tokens and Slack too, and must outlast the refusal
            ended = {"is_active": False, "deactivated_by": Deactivator.MAPPING}
            users.change_as_provider_says(known, ACTOR, ended)
    raise Forbidden(_NO_ROLE)


def _check_claim_is_sent(claims: Claims) -> None:
    """Providers leave an empty claim out, so only a name that has never worked is in doubt."""
    settings = SignInSettings.current()
    if claims.groups is None and settings.working_claim not in ("", settings.groups_claim):
        raise Forbidden(
            f"The provider sent no claim named “{settings.groups_claim}”. An admin can correct "
            f"that name, which was “{settings.working_claim}”, under Signing in."
        )


def logs_in_with_password(user: User) -> bool:
    is_allowed = SignInSettings.current().passwords and not is_connected(user)
    return is_allowed and user.has_usable_password()


def is_connected(user: User) -> bool:
    return connected().filter(pk=user.pk).exists()


@transaction.atomic
def disconnect(user: User, actor: audit.Actor) -> None:
    """For someone whom the provider has made anew, under another subject."""
    if SocialAccount.objects.filter(user=user).delete()[0]:
        audit.record("user.disconnected", actor=actor, user=user.username)
        user.end_logins()


def connected() -> QuerySet[User]:
    return User.objects.filter(socialaccount__provider=provider_id())


def _give(user: User, claims: Claims, rights: Rights) -> User:
    settings = SignInSettings.current()
    if claims.groups and settings.working_claim != settings.groups_claim:
        SignInSettings.objects.update_or_create(defaults={"working_claim": settings.groups_claim})
    SocialAccount.objects.filter(user=user).update(extra_data=claims.to_keep)
    changes = {"role": rights.role, "groups": rights.groups, "is_active": True}
    if claims.address:
        changes |= {"email": claims.address, "email_is_verified": claims.address_is_verified}
    return users.change_as_provider_says(user, ACTOR, changes)


def _connect(claims: Claims, rights: Rights, joining: int | None) -> User:
    user = User.objects.get(pk=joining) if joining else _existing_account(claims)
    if user is None:
        user = users.add_user(_free_name(claims), rights.role, actor=ACTOR)
    elif not user.is_active:
        raise Forbidden(_DEACTIVATED)
    elif is_connected(user):
        raise Forbidden("This account is already connected to another identity.")
    users.check_an_admin_remains(user, {"role": rights.role})
    SocialAccount.objects.create(user=user, provider=provider_id(), uid=claims.subject)
    user.end_logins()  # those by a password, which asks the provider nothing
    audit.record("user.connected", actor=ACTOR, user=user.username, subject=claims.subject)
    return user


def _existing_account(claims: Claims) -> User | None:
    """Joined only by an address that both sides have verified.

    Where one may be theirs, no second is made: with two accounts, one person is two approvers.
    """
    free = User.objects.people().exclude(pk__in=connected().values("pk"))
    free = free.exclude(deactivated_by=Deactivator.SCIM)  # the provider has said that they left
    if claims.address_is_verified:
        same = free.filter(email__iexact=claims.address, email_is_verified=True)
        if len(same) == 1:
            return same[0]
    for name in filter(None, (claims.name, claims.address)):
        without_address = Q(username__iexact=name.partition("@")[0], email="", is_active=True)
        if free.filter(Q(username__iexact=name) | Q(email__iexact=name) | without_address).exists():
            ways = [_CONNECT] * SignInSettings.current().passwords + [_ASK_AN_ADMIN]
            raise Forbidden(" ".join([_MAY_BE_THEIRS, *ways]))
        if connected().filter(email__iexact=name, is_active=True).exists():
            raise Forbidden(_HAS_ANOTHER_IDENTITY)
    return None


def _free_name(claims: Claims) -> str:
    wanted = User.normalize_username(claims.name or claims.address or claims.subject)
    stem = re.sub(r"[^\w.@+-]", "_", wanted)[:140]
    names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
    return next(name for name in names if not _is_taken(name))


def _is_taken(name: str) -> bool:
    is_the_sites = fold(name) == audit.SYSTEM or fold(name).endswith(TERMINAL_SUFFIX)
    return is_the_sites or User.objects.filter(username__iexact=name).exists()
