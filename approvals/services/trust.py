"""Keep people's track records."""

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from approvals.models import Action, Run, Trust, User
from approvals.services import audit


def trust_for(account: User, person: str) -> Trust | None:
    if not person:
        return None
    return Trust.objects.get_or_create(account=account, person=person.lower())[0]


def count_completed(run: Run) -> None:
    if run.trust_id:
        Trust.objects.filter(pk=run.trust_id).update(completed_runs=F("completed_runs") + 1)


def count_session(run: Run) -> None:
    """For an agent elsewhere, a session counts as one completed run once an action succeeds."""
    succeeded = Action.objects.filter(status="succeeded").only("session")
    if run.trust_id and (action := succeeded.filter(run=run).first()):
        others = succeeded.filter(session=action.session).exclude(run=run)
        if not (action.has_own_session and others.exists()):
            count_completed(run)


def count_approved(action: Action) -> None:
    if action.trust_id:
        Trust.objects.filter(pk=action.trust_id).update(approved=F("approved") + 1)


def count_rejected(action: Action) -> None:
    if action.trust_id:
        Trust.objects.filter(pk=action.trust_id).update(
            rejected=F("rejected") + 1, reset_at=timezone.now()
        )


def take_back(action: Action, verdict: str) -> None:
    """A review that is opened again counts when it is decided for good, and only then."""
    if action.trust_id and verdict in ("approved", "rejected"):
        counted = Trust.objects.filter(pk=action.trust_id, **{f"{verdict}__gt": 0})
        counted.update(**{verdict: F(verdict) - 1})


@transaction.atomic
def pin(trust: Trust, level: str, actor: User) -> None:
    """An empty level removes the pin."""
    Trust.objects.filter(pk=trust.pk).update(pinned=level, reset_at=timezone.now())
    audit.record(
        "autonomy.pinned", actor=actor, person=trust.person, account=str(trust.account), level=level
    )
