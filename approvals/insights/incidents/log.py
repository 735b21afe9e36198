"""The incident log. An open incident suspends the trust of the person whose run it was."""

from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import partial

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core import grants
from approvals.core.errors import Conflict, Forbidden, NotFound
from approvals.core.locks import lock_run
from approvals.core.policies import active_policy
from approvals.core.secrets import conceal
from approvals.core.visibility import visibility_of
from approvals.insights.second_opinion import suspension
from approvals.models import (
    Action,
    Grant,
    Incident,
    IncidentStatus,
    Preventable,
    Run,
    Severity,
    Trust,
    User,
)
from approvals.values.secrets import Secrets


@dataclass(frozen=True)
class Findings:
    """What a person says about an incident."""

    what_happened: str
    severity: str = Severity.MEDIUM
    cost: Decimal | None = None
    preventable: str = Preventable.UNSURE
    fix: str = ""


def find_incident(number: int, user: User) -> Incident:
    incidents = visibility_of(user).incidents().select_related("run__trust", "action", "opened_by")
    if incident := incidents.filter(pk=number).first():
        return incident
    raise NotFound("There is no such incident.")


@transaction.atomic
def open_incident(
    user: User,
    findings: Findings,
    about: Action | Run | None = None,
    agent: str = "",
    tool: str = "",
) -> Incident:
    """`agent` and `tool` are for an incident that is about nothing stored here."""
    incident = Incident(opened_by=user, agent=agent, tool=tool, **asdict(findings))
    incident.currency = active_policy().currency
    if isinstance(about, Action):
        incident.action, incident.tool = about, about.tool
    if about:
        incident.run = lock_run(about.run_id if isinstance(about, Action) else about.pk)
        incident.agent = about.agent
    _conceal(incident)
    incident.save()
    _suspend_trust(incident)
    _record("incident.opened", incident, user, severity=incident.severity)
    _revoke_grants(incident, user)
    if incident.action:
        suspension.check(incident.action)
    return incident


@transaction.atomic
def update_incident(
    number: int, user: User, findings: Findings, status: str, version: int
) -> Incident:
    if run_id := find_incident(number, user).run_id:
        lock_run(run_id)  # always before a trust, as everywhere else
    incident = Incident.objects.select_for_update().get(pk=number)
    if incident.version != version:
        raise Conflict("Someone else has changed this incident since you opened the page.")
    wanted = asdict(findings) | {"status": status}
    changed = [name for name, value in wanted.items() if value != getattr(incident, name)]
    if not changed:
        return incident
    was_open = incident.is_open
    if "status" in changed:
        _check_may_set_status(user, incident, status)
        incident.closed_at = None if status == IncidentStatus.OPEN else timezone.now()
    for name in changed:
        setattr(incident, name, wanted[name])
    incident.version += 1
    _conceal(incident)
    incident.save()
    if incident.is_open and not was_open:
        _suspend_trust(incident)
    elif was_open and not incident.is_open:
        _trust_of(incident).update(open_incidents=F("open_incidents") - 1)
    _record("incident.changed", incident, user, changed=changed, status=incident.status)
    if incident.action and incident.is_open and not was_open:
        suspension.check(incident.action)
    return incident


def _conceal(incident: Incident) -> None:
    """Without a run there is nowhere to keep a card number, so only its last four digits stay."""
    hide = partial(conceal, incident.run) if incident.run else Secrets().hide
    incident.what_happened, incident.fix = hide(
        [incident.what_happened, incident.fix], has_references=True
    )


def _check_may_set_status(user: User, incident: Incident, status: str) -> None:
    is_theirs = incident.run and incident.run.was_requested_by(user)
    if is_theirs and status != IncidentStatus.OPEN and not user.is_staff:
        raise Forbidden("You asked for this run, so someone else must close its incident.")


def _revoke_grants(incident: Incident, user: User) -> None:
    """Those that let its action through, or were given with it."""
    if incident.run:
        actions = [incident.action] if incident.action else incident.run.actions.all()
        about = Grant.objects.in_force().filter(
            Q(actions__in=actions) | Q(review__action__in=actions)
        )
        for number in set(about.values_list("pk", flat=True)):
            grants.revoke(number, user, f"{incident} was opened")


def _suspend_trust(incident: Incident) -> None:
    _trust_of(incident).update(open_incidents=F("open_incidents") + 1, reset_at=timezone.now())


def _trust_of(incident: Incident) -> QuerySet[Trust]:
    trust_id = incident.run.trust_id if incident.run else None
    return Trust.objects.filter(pk=trust_id) if trust_id else Trust.objects.none()


def _record(kind: str, incident: Incident, user: User, **data: object) -> None:
    audit.record(kind, incident.action or incident.run, user, incident=incident.pk, **data)
