"""“Approve, and don't ask again”: a reviewer lets later calls like the approved one run alone."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core.actions import counting
from approvals.core.errors import Invalid, NotFound
from approvals.core.policies import active_policy
from approvals.models import Action, ActionStatus, Grant, Review, ReviewKind, User
from approvals.policy import evaluator
from approvals.policy.assessment import OpenGrant
from approvals.policy.cel.syntax import ExpressionError
from approvals.policy.document import Policy
from approvals.policy.exemptions import subject_of
from approvals.policy.rows import GrantLimits
from approvals.policy.trust import has_approved_numbers
from approvals.values.text import period

NOT_GRANTABLE = "Calls like this one must be reviewed each time."


@dataclass(frozen=True)
class GrantRequest:
    within: timedelta | None  # None for the rest of the run
    total: Decimal = Decimal(0)


def limits_for(review: Review, policy: Policy) -> GrantLimits | None:
    """None unless a grant could be given with this review, and would spare later ones."""
    action = review.action
    if review.kind != ReviewKind.APPROVAL or action is None or action.was_edited:
        return None
    if (limits := policy.grant_limits(action.call)) is None or review.earlier:
        return None
    if review.raised_by_graph and not policy.agent(review.agent).policy_decides:
        return None
    reading, assessment = evaluator.read(policy, action.call), action.assessment
    if assessment.approvers or assessment.independent or (reading.facts.cost and not limits.total):
        return None
    is_grantable = evaluator.is_grantable(reading, assessment.context)
    return limits if is_grantable and shared_value(limits, reading) is not None else None


def check(review: Review, request: GrantRequest, policy: Policy) -> timedelta:
    """Returns how long the grant would last at most."""
    assert review.action
    if (limits := limits_for(review, policy)) is None:
        raise Invalid({"grant": NOT_GRANTABLE})
    if request.within is None and not review.action.has_own_session:
        raise Invalid({"grant": "This agent names no session, so choose a length of time."})
    if not timedelta(0) < (within := request.within or limits.within) <= limits.within:
        raise Invalid({"grant": f"A grant for this tool lasts at most {period(limits.within)}."})
    if not 0 <= request.total <= limits.total:
        raise Invalid({"grant_total": f"The policy allows up to {policy.money(limits.total)}."})
    if review.action.cost and not request.total:
        raise Invalid({"grant_total": "Say how much may pass in all."})
    return within


def give(review: Review, user: User, request: GrantRequest, policy: Policy) -> Grant:
    """Call with the run locked, in the transaction that approves the review."""
    within = check(review, request, policy)
    grant = Grant.objects.create(
        review=review,
        given_by=user,
        for_its_run=request.within is None,
        total=request.total,
        currency=policy.currency,
        expires_at=timezone.now() + within,
    )
    scope = {"for_its_run": grant.for_its_run, "until": grant.expires_at.isoformat()}
    audit.record("grant.given", review, user, grant=grant.pk, up_to=str(grant.money), **scope)
    return grant


@transaction.atomic
def revoke(number: int, actor: audit.Actor, reason: str = "") -> Grant:
    """What it has let through, and has not started, goes to a review."""
    grant = Grant.objects.select_for_update(no_key=True).filter(pk=number).first()
    if grant is None:
        raise NotFound("There is no such grant.")
    if grant.revoked_at is None:
        grant.revoked_at, grant.revoked_by = timezone.now(), str(actor)
        grant.save(update_fields=["revoked_at", "revoked_by"])
        audit.record("grant.revoked", grant.review, actor, grant=grant.pk, reason=reason)
    return grant


def revoke_all_of(user: User, actor: audit.Actor) -> None:
    """Revoke for good, or reactivating the reviewer would bring their grants back."""
    for number in _in_use().filter(given_by=user).values_list("pk", flat=True):
        revoke(number, actor, f"{user} can no longer review")


def revoke_outside_teams(actor: audit.Actor) -> None:
    live = _in_use().select_related("given_by", "review").prefetch_related("given_by__groups")
    if not live:
        return
    policy = active_policy()
    for grant in live:
        if not policy.is_on_team(grant.given_by.groups.all(), grant.review.agent):
            revoke(grant.pk, actor, f"{grant.given_by} is no longer in the agent's groups")


def _in_use() -> QuerySet[Grant]:
    live = Q(expires_at__gt=timezone.now()) | Q(actions__status=ActionStatus.APPROVED)
    return Grant.objects.filter(pk__in=Grant.objects.filter(live, revoked_at=None).values("pk"))


def covering(action: Action, reading: evaluator.Reading) -> OpenGrant | None:
    """The grant that lets a new action through. It stays locked, which reserves its amount."""
    policy = reading.policy
    if (limits := policy.grant_limits(action.call)) is None:
        return None
    theirs = Grant.objects.in_force().filter(
        created_at__gt=timezone.now() - limits.within,
        currency=policy.currency,
        review__status="approved",
        review__agent=action.agent,
        review__tool=action.tool,
        review__action__account=action.account_id,
        review__action__on_behalf_of=action.on_behalf_of,
        review__run__elsewhere=action.run.elsewhere,
        review__run__gateway=action.run.gateway,
    )
    locked = theirs.select_for_update(no_key=True, of=["self"]).select_related("given_by")
    for grant in locked:
        is_on_team = policy.is_on_team(grant.given_by.groups.all(), action.agent)
        if is_on_team and _is_similar(action, reading, grant, limits):
            spent = counting.total_spent(policy, grant.actions.all())
            total = min(grant.total, limits.total)
            if spent is not None and spent + reading.facts.cost <= total:
                return OpenGrant(grant.pk, str(grant.given_by), total - spent)
    return None


def _is_similar(
    action: Action, reading: evaluator.Reading, grant: Grant, limits: GrantLimits
) -> bool:
    approved = grant.approved
    if grant.for_its_run:
        is_same_session = action.run.elsewhere and action.session == approved.session
        if not (is_same_session or action.run_id == approved.run_id):
            return False
    then = evaluator.read(reading.policy, approved.call)
    has_more_people = (reading.facts.people or 0) > (then.facts.people or 0)
    if has_more_people or reading.levels.impact > then.levels.impact or approved.was_edited:
        return False
    states_no_cost = reading.facts.amount is None
    if states_no_cost and not has_approved_numbers(reading.unscored_args, [approved.args]):
        return False
    subject = shared_value(limits, reading)
    return subject is not None and subject == shared_value(limits, then)


def shared_value(limits: GrantLimits, reading: evaluator.Reading) -> str | None:
    with suppress(ExpressionError):
        return subject_of(limits.per, reading.variables) if limits.per else ""
    return None
