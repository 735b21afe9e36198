"""What has run alone, counted against caps and sessions. Sums are in the site's currency."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from uuid import UUID

from django.db.models import Q, QuerySet, Subquery, Sum, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals.models import Action, CapCharge
from approvals.models.actions import REFUSED
from approvals.models.compiled import compiled_once
from approvals.policy import evaluator
from approvals.policy.cel.evaluation import may_match
from approvals.policy.document import Policy
from approvals.services.locks import lock_name

_LONG_AGO = Value(datetime(2000, 1, 1, tzinfo=UTC))
_AT_ONCE = 500


def session_spend(policy: Policy, action: Action) -> Decimal | None:
    if action.run.elsewhere:  # its actions have a run each, so the run's lock is not enough
        lock_name(f"session:{action.session}")
    return policy.total_of(dict(_unreviewed_spend(action.session, action.pk)))


@compiled_once
def _unreviewed_spend(session: str, other_than: UUID) -> QuerySet[Action, tuple[str, Decimal]]:
    """What has run alone since a person last approved something in the session."""
    others = Action.objects.filter(session=session).exclude(pk=other_than)
    approvals = others.filter(approved_at__isnull=False).order_by("-approved_at")
    since = Coalesce(Subquery(approvals.values("approved_at")[:1]), _LONG_AGO)
    unreviewed = others.filter(tier="auto", cost__gt=0, created_at__gt=since)
    return _by_currency(unreviewed.exclude(basis__in=["exemption", "grant"]))


def cap_spend(
    action: Action, reading: evaluator.Reading, until: datetime | None = None
) -> dict[str, Decimal | None]:
    """Call in the transaction that stores the result: its locks are what reserve a cap."""
    caps = {e.cap_key: e.rule.cap for e in reading.exemptions if e.cap_key and e.rule.cap}
    spend = {}
    for key in sorted(caps):
        lock_name(f"cap:{key}")
        since = (until or timezone.now()) - caps[key].within
        in_period = Q(charges__at__gt=since) & (Q(charges__at__lte=until) if until else Q())
        charged = Action.objects.filter(in_period, charges__key=key)
        spend[key] = total_spent(reading.policy, charged.exclude(pk=action.pk))
    return spend


def total_spent(policy: Policy, actions: QuerySet[Action]) -> Decimal | None:
    return policy.total_of(dict(_by_currency(actions)))


def _by_currency(actions: QuerySet[Action]) -> QuerySet[Action, tuple[str, Decimal]]:
    spent = actions.exclude(status__in=REFUSED, attempts=0).order_by().values("cost_currency")
    return spent.annotate(total=Sum("cost")).values_list("cost_currency", "total")


def charge(action: Action, keys: Iterable[str]) -> None:
    charges = [CapCharge(action=action, key=key, at=action.created_at) for key in keys]
    CapCharge.objects.bulk_create(charges, ignore_conflicts=True)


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
    charges = (
        CapCharge(action=action, key=exemption.cap_key, at=action.created_at)
        for action in actions.defer("replay", "result", "run__input").iterator(_AT_ONCE)
        for exemption in evaluator.read(only_new, action.call).exemptions
        if exemption.cap_key
    )
    while batch := list(islice(charges, _AT_ONCE)):
        CapCharge.objects.bulk_create(batch, ignore_conflicts=True)
