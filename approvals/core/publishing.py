"""Publish a policy, and let it reach the reviews and caps that it concerns."""

from datetime import timedelta

from django.db import transaction

from approvals import audit
from approvals.core import team_changes
from approvals.core.actions import counting, rechecking
from approvals.core.catalog import known_tools
from approvals.core.errors import Conflict
from approvals.core.locks import lock_name
from approvals.core.policies import active_version, site_now, store_version
from approvals.core.reviews.agent_settings import hand_to_new_teams, reach_waiting_reviews
from approvals.models import Opinion, PolicyVersion, Suspension
from approvals.policy.document import Policy
from approvals.policy.validation import parse_policy
from approvals.policy.warnings.names import missing_accounts


@transaction.atomic
def publish(
    policy: Policy,
    actor: audit.Actor,
    comment: str = "",
    *,
    replacing: int | None = None,
    authors: dict[str, str] | None = None,
) -> PolicyVersion:
    """At once, which only the site itself may do. Others go through `policy_changes`."""
    active = locked_version(replacing)
    checked = parse_policy(policy.to_json(), known_tools())
    version = store_version(active.number + 1, checked, actor, comment, authors)
    reach_waiting_reviews(active.policy, checked, actor)
    if checked.teams != active.policy.teams:
        hand_to_new_teams(active.policy, checked, actor)
        team_changes.revoke_lost_rights(actor)
    _suspend_if_the_model_changes(active.policy, checked, actor)
    counting.charge_history(checked, active.policy)
    # Again, for the actions that were being assessed under the old version meanwhile.
    recent = version.published_at - timedelta(minutes=1)
    transaction.on_commit(lambda: counting.charge_history(checked, active.policy, recent))
    transaction.on_commit(rechecking.recheck_waiting, robust=True)
    return version


def _suspend_if_the_model_changes(old: Policy, new: Policy, actor: audit.Actor) -> None:
    """A threshold that was right for one model says nothing of another's numbers."""
    if not (model := new.second_opinion.model) or model == old.second_opinion.model:
        return
    passed = Opinion.objects.filter(is_awaited=True, action__tier="auto").order_by("-due_at")
    if passed.values_list("model", flat=True).first() in (None, model):
        return
    lock_name("suspensions")
    for rule in (rule for rule in new.opinion_rules if rule.then == "auto" and rule in old.rules):
        if not Suspension.objects.among([name := rule.name.casefold()]):
            others = [other for other in new.passing_on_opinion if other != name]
            Suspension.objects.create(rule=name, spared=others, missed=0, caught=0)
            audit.record("exemption.paused", actor=actor, rule=rule.name)


def locked_version(replacing: int | None) -> PolicyVersion:
    """`replacing` is the version that the publisher believes to be in force."""
    lock_name("policy")
    active = active_version()
    if replacing is not None and replacing != active.number:
        raise Conflict(
            f"Version {active.number} was published by {active.published_by} in the meantime. "
            "Look at it first."
        )
    return active


def after_upgrade() -> list[str]:
    """Count past spend as caps now count it. Returns what an admin has to do."""
    if (version := PolicyVersion.objects.first()) is None:
        return []
    counting.charge_history(version.policy, before=Policy())
    return [problem.cause for problem in missing_accounts(version.policy, site_now())]
