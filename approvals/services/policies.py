"""The policy in force, and publishing a new one."""

import json
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import Count, QuerySet

from approvals.models import LearnedModel, PolicyVersion, Run, Tool, User
from approvals.models.compiled import compiled_once
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.policy_file import load_policy
from approvals.policy.validation import Problem, parse_policy
from approvals.policy.warnings import EVERYONE, Site, find_warnings
from approvals.services import audit
from approvals.services.catalog import agent_names, known_tools
from approvals.services.errors import Conflict
from approvals.services.locks import lock_name
from approvals.services.reviews.agent_settings import reach_waiting_reviews

RUNS_LOOKED_AT = 10_000


def active_version() -> PolicyVersion:
    """Read for every action, which is how running workers see a new version at once."""
    return next(iter(_latest_version()), None) or _publish_first()


@compiled_once
def _latest_version() -> QuerySet[PolicyVersion]:
    return PolicyVersion.objects.all()[:1]


def active_policy() -> Policy:
    return active_version().policy


def secret_names(agent: str) -> frozenset[str]:
    """The secret arguments of the tools that this agent is known to have."""
    policy = active_policy()
    calls = (Call(tool.name, {}, agent, declared=tool.declaration) for tool in _tools_of(agent))
    return frozenset(name for call in calls for name in policy.secret_arguments(call))


@compiled_once
def _tools_of(agent: str) -> QuerySet[Tool]:
    return Tool.objects.filter(agent=agent).only("name", "declared")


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
    version = _store(active.number + 1, checked, actor, comment, authors)
    reach_waiting_reviews(active.policy, checked, actor)
    from approvals.services.actions import rechecking, spending  # MOVE

    spending.charge_history(checked, active.policy)
    # Again, for the actions that were being assessed under the old version meanwhile.
    recent = version.published_at - timedelta(minutes=1)
    transaction.on_commit(lambda: spending.charge_history(checked, active.policy, recent))
    transaction.on_commit(rechecking.recheck_waiting, robust=True)
    return version


@transaction.atomic
def change_entry(
    section: str, name: str, change: Callable[[dict[str, Any]], Any], actor: User, comment: str
) -> PolicyVersion:
    """Publish the policy in force with one agent's or tool's entry changed."""
    lock_name("policy")
    document = active_policy().to_json()
    entry = document[section].get(name, {})
    document[section][name] = entry | change(entry)
    return publish(parse_policy(document, known_tools()), actor, comment)


def roll_back(to: PolicyVersion, actor: audit.Actor, *, replacing: int) -> PolicyVersion:
    return publish(to.policy, actor, f"Rolled back to version {to.number}", replacing=replacing)


def site_now() -> Site:
    deciders = User.objects.deciders()
    groups = Group.objects.filter(members__in=deciders).values_list("name").annotate(Count("pk"))
    recent = Run.objects.filter(elsewhere=True).values_list("agent", "started_by__username")
    callers = defaultdict(set)
    for agent, account in recent[:RUNS_LOOKED_AT]:
        callers[agent].add(account)
    return Site(
        tools=known_tools(),
        deciders={EVERYONE: deciders.count(), **dict(groups)},
        agents=agent_names(),
        accounts=list(User.objects.values_list("username", flat=True)),
        outside_callers=callers,
        in_force=active_policy(),
    )


def warnings_for(policy: Policy) -> list[Problem]:
    warnings = find_warnings(policy, site_now())
    if policy.reads_learned_risk and not LearnedModel.objects.exists():
        cause = (
            "There is no learned risk yet. Until there is, a rule that reads learned_risk asks "
            "for a full review, and an exemption that reads it does not apply."
        )
        warnings.append(Problem((), cause))
    return warnings


@transaction.atomic
def _publish_first() -> PolicyVersion:
    lock_name("policy")
    if first := PolicyVersion.objects.first():
        return first
    file = settings.HITL_STARTING_POLICY
    policy = load_policy(file.read_bytes()) if file else Policy()
    return _store(1, policy, audit.SYSTEM, "The examples' policy" if file else "The defaults")


def _store(
    number: int,
    policy: Policy,
    actor: audit.Actor,
    comment: str,
    authors: dict[str, str] | None = None,
) -> PolicyVersion:
    version = PolicyVersion.objects.create(
        number=number,
        document=json.dumps(policy.to_json()),
        comment=comment,
        authors=authors or {},
        published_by=str(actor),
    )
    audit.record("policy.published", actor=actor, version=number, comment=comment)
    return version
