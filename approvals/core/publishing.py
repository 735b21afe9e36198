"""Publish a policy, and let it reach the reviews and caps that it concerns."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import transaction

from approvals import audit
from approvals.core.actions import counting, rechecking
from approvals.core.catalog import known_tools
from approvals.core.errors import Conflict
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy, active_version, site_now, store_version
from approvals.core.reviews.agent_settings import reach_waiting_reviews
from approvals.models import PolicyVersion, User
from approvals.policy.document import Policy
from approvals.policy.validation import parse_policy
from approvals.policy.vocabulary import fold
from approvals.policy.warnings import missing_accounts


@transaction.atomic
def publish(
    policy: Policy,
    actor: audit.Actor,
    comment: str = "",
    *,
    replacing: int | None = None,
    authors: dict[str, str] | None = None,
) -> PolicyVersion:
    """`replacing` is the version that the publisher believes to be in force."""
    lock_name("policy")
    active = active_version()
    if replacing is not None and replacing != active.number:
        raise Conflict(
            f"Version {active.number} was published by {active.published_by} in the meantime. "
            "Look at it first."
        )
    checked = parse_policy(policy.to_json(), known_tools())
    version = store_version(active.number + 1, checked, actor, comment, authors)
    reach_waiting_reviews(active.policy, checked, actor)
    counting.charge_history(checked, active.policy)
    # Again, for the actions that were being assessed under the old version meanwhile.
    recent = version.published_at - timedelta(minutes=1)
    transaction.on_commit(lambda: counting.charge_history(checked, active.policy, recent))
    transaction.on_commit(rechecking.recheck_waiting, robust=True)
    return version


@transaction.atomic
def change_entry(
    section: str, name: str, change: Callable[[dict[str, Any]], Any], actor: User, comment: str
) -> PolicyVersion:
    """Publish the policy in force with one agent's or tool's entry changed."""
    lock_name("policy")
    document = active_policy().to_json()
    if section == "agents":
        name = next((written for written in document[section] if fold(written) == fold(name)), name)
    entry = document[section].get(name, {})
    document[section][name] = entry | change(entry)
    return publish(parse_policy(document, known_tools()), actor, comment)


def roll_back(to: PolicyVersion, actor: audit.Actor, *, replacing: int) -> PolicyVersion:
    return publish(to.policy, actor, f"Rolled back to version {to.number}", replacing=replacing)


def after_upgrade() -> list[str]:
    """Count past spend as caps now count it. Returns what an admin has to do."""
    if (version := PolicyVersion.objects.first()) is None:
        return []
    counting.charge_history(version.policy, before=Policy())
    return [problem.cause for problem in missing_accounts(version.policy, site_now())]
