"""What SCIM says of people. It makes no account: it ends the access of those who have left."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from uuid import UUID

from allauth.socialaccount.models import SocialAccount
from django.db import transaction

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
    """Reactivates nobody, since the name may have passed to another person."""
    lock_name(LOCK)
    _free(person.user_name)
    entry = DirectoryEntry.objects.create(**vars(person))
    if not entry.is_active:
        _deactivate(_names_of(entry))
    return entry


@transaction.atomic
def replace(pk: UUID, person: Person) -> DirectoryEntry:
    lock_name(LOCK)
    entry = find(pk)
    before, was_active = _names_of(entry), entry.is_active
    _free(person.user_name, but=pk)
    vars(entry).update(vars(person))
    entry.save()
    if not entry.is_active:
        _deactivate(before | _names_of(entry))  # Entra renames a user as it deletes them
    elif not was_active:
        for user in _accounts(_names_of(entry)):
            if user.deactivated_by == Deactivator.SCIM:
                users.change_as_provider_says(user, ACTOR, {"is_active": True})
    return entry


@transaction.atomic
def delete(pk: UUID) -> None:
    lock_name(LOCK)
    entry = find(pk)
    entry.is_active, entry.is_deleted = False, True
    entry.save()
    _deactivate(_names_of(entry))


def has_left(names: Iterable[str]) -> bool:
    wanted = _folded(names)
    theirs = [entry for entry in DirectoryEntry.objects.all() if wanted & _names_of(entry)]
    return bool(theirs) and not any(entry.is_active for entry in theirs)


def _free(user_name: str, but: UUID | None = None) -> None:
    others = DirectoryEntry.objects.filter(user_name__iexact=user_name)
    others = others.exclude(pk=but) if but else others
    others.filter(is_deleted=True).delete()
    if others.exists():
        raise Conflict("There is already a user with this userName.")


def _deactivate(names: set[str]) -> None:
    for user in _accounts(names):
        if user.is_active or user.deactivated_by == Deactivator.MAPPING:
            ended = {"is_active": False, "deactivated_by": Deactivator.SCIM}
            users.change_as_provider_says(user, ACTOR, ended)


def _accounts(names: set[str]) -> Iterator[User]:
    """Any name will do, verified or not, since a match only ever takes access away or back."""
    at_provider: dict[int, list[str]] = defaultdict(list)
    for user_id, said in SocialAccount.objects.values_list("user", "extra_data"):
        at_provider[user_id] += said.values()
    for user in User.objects.people():
        # Without the provider's word, a change of address would be a way to stay.
        others = at_provider.get(user.pk) or user.former_emails
        if names & _folded([user.username, user.email, *others]):
            yield user


def _names_of(entry: DirectoryEntry) -> set[str]:
    return _folded([entry.user_name, entry.external_id, *entry.addresses])


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(fold, names)) - {""}
