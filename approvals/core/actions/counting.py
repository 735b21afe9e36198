"""The past as the database has it, and what adds to it: charges against caps, and track records.

Sums are in the site's currency.
"""

import hmac
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet, Subquery, Sum, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals import audit
from approvals.core.locks import lock_name
from approvals.core.policies import digest_key
from approvals.models import Action, CapCharge, DigestKey, PolicyVersion, Run, Trust, User
from approvals.models.actions import REFUSED
from approvals.policy import evaluator
from approvals.policy.cel.evaluation import may_match
from approvals.policy.document import Policy
from approvals.policy.exemptions import Exemption
from approvals.policy.past import CAPPED_ELSEWHERE, ON_ITS_OWN_MERIT, Approval
from approvals.policy.trust import TrackRecord
from approvals.sql.compiled import compiled_once

_LONG_AGO = Value(datetime(2000, 1, 1, tzinfo=UTC))
_AT_ONCE = 500


class StoredPast:
    """Use it in the transaction that stores the result: its locks are what reserve a cap."""

    def __init__(
        self, action: Action, version: PolicyVersion, until: datetime | None = None
    ) -> None:
        self.action, self.version, self.until = action, version, until

    @property
    def record(self) -> TrackRecord | None:
        return self.action.trust.record if self.action.trust else None

    def session_spend(self) -> Decimal | None:
        action = self.action
        if action.run.elsewhere:  # its actions have a run each, so the run's lock is not enough
            lock_name(f"session:{action.session}")
        return self.version.policy.total_of(dict(_unreviewed_spend(action.session, action.pk)))

    def cap_spend(self, exemption: Exemption) -> Decimal | None:
        assert exemption.rule.cap
        lock_name(f"cap:{exemption.cap_key}")
        in_period = Q(charges__at__gt=(self.until or timezone.now()) - exemption.rule.cap.within)
        in_period &= Q(charges__at__lte=self.until) if self.until else Q()
        key = _stored(exemption.cap_key, digest_key(self.version))
        charged = Action.objects.filter(in_period, charges__key=key)
        return total_spent(self.version.policy, charged.exclude(pk=self.action.pk))

    def has_run_alone(self) -> bool:
        return self._recent().filter(tier="auto", basis__in=ON_ITS_OWN_MERIT).exists()

    def approvals(self, most: int) -> Iterator[Approval]:
        approved = self._recent().filter(approved_at__isnull=False).order_by("-approved_at")
        approved = approved.select_related("run")
        for earlier in approved.only("args", "proposed_args", "run__thread", "run__secret_count")[
            :most
        ]:
            yield Approval(earlier.real_args, earlier.was_edited)

    def _recent(self) -> QuerySet[Action]:
        action = self.action
        assert action.trust
        return Action.objects.exclude(pk=action.pk).filter(
            trust=action.trust,
            agent=action.agent,
            tool=action.tool,
            policy_version=self.version,
            created_at__gt=action.trust.reset_at,
        )


@compiled_once
def _unreviewed_spend(session: str, other_than: UUID) -> QuerySet[Action, tuple[str, Decimal]]:
    others = Action.objects.filter(session=session).exclude(pk=other_than)
    approvals = others.filter(approved_at__isnull=False).order_by("-approved_at")
    since = Coalesce(Subquery(approvals.values("approved_at")[:1]), _LONG_AGO)
    unreviewed = others.filter(tier="auto", cost__gt=0, created_at__gt=since)
    return _by_currency(unreviewed.exclude(basis__in=CAPPED_ELSEWHERE))


def total_spent(policy: Policy, actions: QuerySet[Action]) -> Decimal | None:
    return policy.total_of(dict(_by_currency(actions)))


def _by_currency(actions: QuerySet[Action]) -> QuerySet[Action, tuple[str, Decimal]]:
    spent = actions.exclude(status__in=REFUSED, attempts=0).order_by().values("cost_currency")
    return spent.annotate(total=Sum("cost")).values_list("cost_currency", "total")


def charge(charges: Iterable[tuple[Action, str]]) -> None:
    """Count each action against the cap with that key."""
    left = iter(charges)
    while batch := list(islice(left, _AT_ONCE)):
        secret = DigestKey.read()
        rows = (CapCharge(action=a, key=_stored(key, secret), at=a.created_at) for a, key in batch)
        CapCharge.objects.bulk_create(rows, ignore_conflicts=True)


def _stored(cap_key: str, secret: bytes) -> str:
    """A cap may count by a card's number, which could be guessed from a plain digest."""
    return hmac.digest(secret, cap_key.encode(), "sha256").hex()[:32]


def charge_history(policy: Policy, before: Policy, since: datetime | None = None) -> None:
    """A cap that is new, renamed or changed counts what has already run alone in its period."""
    new = tuple(rule for rule in policy.rules if rule.cap and rule not in before.rules)
    if not new:
        return
    since = since or timezone.now() - max(rule.cap.within for rule in new if rule.cap)
    alone = Action.objects.filter(tier="auto", cost__gt=0, created_at__gt=since)
    tools = [
        tool
        for tool in alone.order_by().values_list("tool", flat=True).distinct()
        if any(may_match(rule.when, {"tool": tool}) for rule in new)
    ]
    only_new = policy.model_copy(update={"rules": new})
    actions = alone.filter(tool__in=tools, run__pruned_at=None).select_related("run", "account")
    charge(
        (action, exemption.cap_key)
        for action in actions.defer("replay", "result", "run__input").iterator(_AT_ONCE)
        for exemption in evaluator.read(only_new, action.call).exemptions
        if exemption.cap_key
    )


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


def uncount_verdict(action: Action, verdict: str) -> None:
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
