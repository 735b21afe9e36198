"""What SCIM says of people. It makes no account: it ends the access of those who have left.

An entry is tied to an account when their names meet, and stays so, since names change and pass to
other people. Any name will do, verified or not: a tie only takes access away, or gives that back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from approvals.accounts import users
from approvals.core.errors import Conflict, NotFound
from approvals.core.locks import lock_name
from approvals.models import DirectoryEntry, User
from approvals.models.accounts import Deactivator
from approvals.policy.vocabulary import fold

ACTOR = "SCIM"
LOCK = "directory"  # so that nobody's first login slips past their deactivation


@dataclass(frozen=True)
class Person:
    user_name: str
    external_id: str
    addresses: list[str]
    is_active: bool


def find(pk: UUID) -> DirectoryEntry:
    if entry := DirectoryEntry.objects.filter(pk=pk, is_deleted=False).first():
        return entry
    raise NotFound("There is no such user.")


@transaction.atomic
def add(person: Person) -> DirectoryEntry:
    lock_name(LOCK)
    _free(person.user_name)
    entry = DirectoryEntry.objects.create(**vars(person))
    _tie_accounts(entry)
    _apply(entry)
    return entry


@transaction.atomic
def replace(pk: UUID, person: Person) -> DirectoryEntry:
    lock_name(LOCK)
    entry = find(pk)
    before, was_active = _names_of(entry), entry.is_active
    _free(person.user_name, but=pk)
    if was_active:
        _tie_accounts(entry)  # while it still has the old names
    vars(entry).update(vars(person))
    entry.former_names = sorted({*entry.former_names, *before} - _names_of(entry))
    entry.save()
    if was_active or entry.is_active:  # a leaver's names may be someone else's by now
        _tie_accounts(entry)
    _apply(entry)
    if entry.is_active and not was_active:
        for user in entry.accounts.filter(deactivated_by=Deactivator.SCIM):
            if not user.directory_entries.filter(is_active=False).exists():
                users.change_as_provider_says(user, ACTOR, {"is_active": True})
    return entry


@transaction.atomic
def delete(pk: UUID) -> None:
    lock_name(LOCK)
    entry = find(pk)
    if entry.is_active:
        _tie_accounts(entry)
    entry.is_active, entry.is_deleted = False, True
    entry.save()
    _apply(entry)


def entries_for(identity: Mapping[str, str]) -> list[DirectoryEntry]:
    """`identity` is what a login keeps of the provider's claims."""
    names = _names_in(identity)
    found = [entry for entry in DirectoryEntry.objects.all() if names & _names_of(entry)]
    return [entry for entry in found if _has_its_id(entry, names)] or found


def unlisted() -> list[User]:
    """The people whom no entry would deactivate."""
    entries = DirectoryEntry.objects.filter(is_deleted=False)
    listed = {name for entry in entries for name in _names_of(entry)}
    untied = _open_accounts().filter(is_active=True).exclude(directory_entries__in=entries)
    return [user for user in untied if listed.isdisjoint(_names_of_account(user))]


def _free(user_name: str, but: UUID | None = None) -> None:
    others = DirectoryEntry.objects.filter(user_name__iexact=user_name)
    others = others.exclude(pk=but) if but else others
    others.filter(is_deleted=True).delete()
    if others.exists():
        raise Conflict("There is already a user with this userName.")


def _apply(entry: DirectoryEntry) -> None:
    if not entry.is_active:
        for user in _open_accounts().filter(directory_entries=entry):
            # An admin has turned the account on since those were deleted.
            earlier = user.directory_entries.filter(is_deleted=True).exclude(pk=entry.pk)
            user.directory_entries.remove(*earlier)
            ended = {"is_active": False, "deactivated_by": Deactivator.SCIM}
            users.change_as_provider_says(user, ACTOR, ended)


def _tie_accounts(entry: DirectoryEntry) -> None:
    for user in _open_accounts():
        names = _names_of_account(user)
        own = (other for other in user.directory_entries.all() if not other.is_deleted)
        is_anothers = any(_has_its_id(other, names) for other in own)
        if _has_its_id(entry, names) or (names & _names_of(entry) and not is_anothers):
            entry.accounts.add(user)


def _has_its_id(entry: DirectoryEntry, names: set[str]) -> bool:
    """A match on externalId is certain, where two people may share an address."""
    return not names.isdisjoint(_ids([entry.external_id]))


def _open_accounts() -> QuerySet[User]:
    """Those that SCIM may link. Not a leaver's, or a new owner of its address would revive it."""
    can_return = Q(is_active=True) | Q(deactivated_by=Deactivator.MAPPING)
    people = User.objects.people().filter(can_return).order_by("username")
    return people.prefetch_related("socialaccount_set", "directory_entries")


def _names_of_account(user: User) -> set[str]:
    identities = [found.extra_data for found in user.socialaccount_set.all()]
    if identities:
        names = _folded([user.email]).union(*map(_names_in, identities))
    else:  # with former addresses, or a change of address would be a way to stay
        names = _folded([user.username, user.email, *user.former_emails])
    return names.difference(*(entry.former_names for entry in user.directory_entries.all()))


def _names_in(identity: Mapping[str, str]) -> set[str]:
    return _folded(identity.values()) | _ids([identity["sub"], identity["oid"]])


def _names_of(entry: DirectoryEntry) -> set[str]:
    return _folded([entry.user_name, *entry.addresses]) | _ids([entry.external_id])


def _ids(given: Iterable[str]) -> set[str]:
    """Kept apart from names, since Entra's `externalId` can be a nickname that is anyone's here."""
    return {f"id {each}" for each in _folded(given)}


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(fold, names)) - {""}
