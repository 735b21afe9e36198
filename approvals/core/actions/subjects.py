"""Connect actions that are about the same customer, order or address."""

import hashlib
import json
import re
from datetime import timedelta

from django.db.models import QuerySet

from approvals.models import Action, Subject
from approvals.models.actions import REFUSED
from approvals.sql import writes
from approvals.values.changes import same
from approvals.values.secrets import has_reference

RECENT = timedelta(days=30)
_NAMES_A_SUBJECT = re.compile(r"(?:.+_)?(?:id|email)|.+[a-z]Id|to|recipient|customer|order|account")


def index_subjects(action: Action, *, replacing: bool = False) -> None:
    if replacing:
        action.subjects.all().delete()
    writes.insert(*(Subject(action=action, key=key) for key in subject_keys(action)))


def subject_keys(action: Action) -> set[str]:
    keys = set()
    for name, value in action.args.items():
        usable = type(value) in (str, int) and str(value).strip() and not has_reference(value)
        if usable and _NAMES_A_SUBJECT.fullmatch(name):
            # An address is the same subject under any name; order 7 is not customer 7.
            kind = "" if "@" in str(value) else name.lower().removesuffix("id").removesuffix("_")
            spelled = json.dumps([kind, str(value).strip().casefold()])
            keys.add(hashlib.sha256(spelled.encode()).hexdigest()[:32])
    return keys


def related_actions(action: Action, among: QuerySet[Action]) -> QuerySet[Action]:
    """Other recent actions on the same subjects, the latest first."""
    about_the_same = Subject.objects.filter(key__in=subject_keys(action)).values("action")
    return (
        among.filter(pk__in=about_the_same, created_at__gt=action.created_at - RECENT)
        .exclude(pk=action.pk)
        .order_by("-created_at")
    )


def is_likely_duplicate(action: Action, other: Action) -> bool:
    """The same call again, or money moved twice for one thing, such as a customer's order."""
    if other.tool != action.tool or other.status in REFUSED:
        return False
    subjects = subject_keys(action)
    same_money = action.cost > 0 and (other.cost == action.cost or len(subjects) > 1)
    # A reference means something else in another conversation.
    return same(*(a.real_args if has_reference(a.args) else a.args for a in (other, action))) or (
        same_money and subject_keys(other) == subjects
    )
