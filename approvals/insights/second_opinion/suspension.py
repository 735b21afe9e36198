"""Suspend an exemption that lets too many wrong actions run on a second opinion."""

from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from approvals import audit
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy
from approvals.insights.second_opinion.bounds import Finding, run_that_breaks
from approvals.insights.second_opinion.evidence import with_verdicts
from approvals.models import Action, Opinion, Suspension, User
from approvals.policy.document import Policy

LATEST_FINDINGS = 2_000


def check(action: Action) -> None:
    """Call in the transaction that has found the action wrong."""
    if not (passed_by := [name.casefold() for name in action.passed_on_opinion]):
        return
    policy = active_policy()
    lock_name("suspensions")
    for rule in policy.opinion_rules:
        name = rule.name.casefold()
        if name not in passed_by:
            continue
        run = run_that_breaks(_findings(name, policy), float(policy.second_opinion.miss_at_most))
        if run and not Suspension.objects.among([name]):
            missed = sum(finding.ran_alone for finding in run)
            counts: dict[str, Any] = {"missed": missed, "caught": len(run) - missed}
            others = [other for other in policy.passing_on_opinion if other != name]
            Suspension.objects.create(rule=name, spared=others, **counts)
            audit.record("exemption.suspended", action, rule=rule.name, **counts)


def _findings(rule: str, policy: Policy) -> list[Finding]:
    """Since it was last resumed, and under today's model and procedures."""
    opinions = Opinion.objects.filter(is_awaited=True, p_wrong__isnull=False)
    if resumed := Suspension.objects.filter(rule=rule).aggregate(at=Max("resumed_at"))["at"]:
        opinions = opinions.filter(action__created_at__gt=resumed)
    wrong = with_verdicts(opinions).filter(is_wrong=True).select_related("action")
    read = ("agent", "tier", "assessed")
    wrong = wrong.only("reader", "exemptions", "spot_check_rate", *(f"action__{f}" for f in read))
    findings = []
    for opinion in wrong.order_by("-action__created_at")[:LATEST_FINDINGS]:
        action, ran_alone = opinion.action, opinion.action.tier == "auto"
        rules = map(str.casefold, action.assessment.rules) if ran_alone else opinion.exemptions
        if rule in rules and opinion.reader == policy.reader_for(action.agent):
            findings.append(Finding(ran_alone, opinion.spot_check_rate))
    return findings[::-1]


def in_force() -> list[Suspension]:
    """Those that cover a rule of the policy as it is now."""
    if not (suspensions := list(Suspension.objects.in_force())):
        return []
    names = active_policy().passing_on_opinion
    return [suspension for suspension in suspensions if any(map(suspension.covers, names))]


@transaction.atomic
def resume(number: int, user: User) -> bool:
    """False if somebody else was first."""
    suspended = Suspension.objects.in_force().filter(pk=number)
    rule = suspended.values_list("rule", flat=True).first()
    if is_resumed := bool(suspended.update(resumed_at=timezone.now(), resumed_by=user)):
        audit.record("exemption.resumed", actor=user, rule=rule)
    return is_resumed
