"""The one draft that admins share: a set of changes laid over the policy in force.

So whatever is published beside it, by an import or a rollback, neither loses the draft nor is
undone by it.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone
from django.utils.functional import cached_property

from approvals import audit
from approvals.core import policies, policy_changes
from approvals.core.catalog import known_tools
from approvals.core.errors import Conflict
from approvals.core.locks import lock_name
from approvals.models import DraftChange, PolicyVersion, User
from approvals.policy.document import Policy
from approvals.policy.entries import Entries, document_of, entries_of, locate
from approvals.policy.validation import InvalidPolicy, Problem, parse_policy
from approvals.values.changes import same


@dataclass(frozen=True)
class Draft:
    active: PolicyVersion
    in_force: Entries
    changes: dict[str, DraftChange]

    @cached_property
    def entries(self) -> dict[str, Any]:
        return {**self.in_force, **{key: change.value for key, change in self.changes.items()}}

    @property
    def stamp(self) -> str:
        """Sent back with a form, to show which draft a person was looking at."""
        state = json.dumps([self.active.number, self.entries])
        return hashlib.sha256(state.encode()).hexdigest()[:32]

    def policy(self) -> Policy:
        """Raises InvalidPolicy, if what was published since does not fit the changes."""
        return parse_policy(document_of(self.entries), known_tools())

    def author_of(self, key: str) -> str:
        change = self.changes.get(key)
        return change.edited_by if change else self.active.published_by

    def is_overtaken(self, key: str) -> bool:
        """Whether the entry has been published anew since the draft changed it."""
        return key in self.changes and not same(self.changes[key].was, self.in_force.get(key))


class Clash(Conflict):
    """Someone else has changed the same entries, since the form was opened."""

    def __init__(self, draft: Draft, keys: list[str]) -> None:
        super().__init__(f"{draft.author_of(keys[0])} has changed {keys[0]} in the meantime.")
        self.draft, self.keys = draft, keys


class InvalidEdit(InvalidPolicy):
    def __init__(self, problems: list[Problem], entries: Entries) -> None:
        super().__init__(problems)
        self.entries = entries  # what the problems' paths refer to


def current_draft() -> Draft:
    active = policies.active_version()
    in_force = entries_of(active.policy)
    changes = {
        change.key: change
        for change in DraftChange.objects.all()
        if not same(change.value, in_force.get(change.key))
    }
    return Draft(active, in_force, changes)


@transaction.atomic
def edit(user: User, seen: Entries, wanted: Entries) -> None:
    """Change the entries that differ from what the user saw, and only those."""
    lock_name("policy")
    draft = current_draft()
    edits = {
        key: value
        for key, value in wanted.items()
        if not same(value, seen.get(key)) and not same(value, draft.entries.get(key))
    }
    if clashing := [key for key in edits if not same(seen.get(key), draft.entries.get(key))]:
        raise Clash(draft, clashing)
    _refuse_new_problems(draft.entries, draft.entries | edits)
    for key, value in edits.items():
        was = draft.in_force.get(key)
        if same(value, was):
            DraftChange.objects.filter(key=key).delete()
        else:
            fields = {"value": value, "was": was, "edited_by": str(user)}
            DraftChange.objects.update_or_create(
                key=key, defaults=fields | {"edited_at": timezone.now()}
            )
        audit.record("draft.edited", actor=user, key=key, old=draft.entries.get(key), new=value)


@transaction.atomic
def discard(user: User, stamp: str, key: str | None = None) -> None:
    """Drop one change, or all. The audit event keeps what was dropped."""
    draft = _locked_as_seen(stamp)
    dropped = {k: change.value for k, change in draft.changes.items() if key in (None, k)}
    DraftChange.objects.exclude(key__in=draft.changes.keys() - dropped).delete()
    audit.record("draft.discarded", actor=user, changes=dropped)


@transaction.atomic
def publish(user: User, stamp: str, comment: str = "") -> policy_changes.Submitted:
    draft = _locked_as_seen(stamp)
    if not draft.changes:
        raise Conflict("The draft has no changes to publish.")
    authors = {key: change.edited_by for key, change in draft.changes.items()}
    submitted = policy_changes.submit(draft.policy(), user, comment, authors=authors)
    if isinstance(submitted, PolicyVersion):
        DraftChange.objects.all().delete()
    return submitted


def _locked_as_seen(stamp: str) -> Draft:
    lock_name("policy")
    draft = current_draft()
    if draft.stamp != stamp:
        raise Conflict("Someone changed the policy or its draft while this page was open.")
    return draft


def _refuse_new_problems(before: Entries, after: Entries) -> None:
    # One that was there already must not stand in the way of every other edit.
    if problems := _problems(after):
        known = _problems(before)
        if new := [problem for place, problem in problems.items() if place not in known]:
            raise InvalidEdit(new, after)


def _problems(entries: Entries) -> dict[Any, Problem]:
    try:
        parse_policy(document_of(entries), known_tools())
    except InvalidPolicy as invalid:
        return {(locate(p.path, entries), p.cause): p for p in invalid.problems}
    return {}
