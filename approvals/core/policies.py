"""The policy in force, and what may be wrong with one on this site."""

import json
from collections import defaultdict
from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import Count, Exists, QuerySet, Subquery

from approvals import audit
from approvals.core.catalog import agent_names, known_tools, tools_of
from approvals.core.locks import lock_name
from approvals.models import (
    Agent,
    Destination,
    DigestKey,
    KillSwitch,
    LearnedModel,
    McpServer,
    PolicyVersion,
    Role,
    Run,
    Tool,
    User,
)
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.policy_file import load_policy
from approvals.policy.validation import Problem
from approvals.policy.vocabulary import fold
from approvals.policy.warnings import find_warnings
from approvals.policy.warnings.site import EVERYONE, Site
from approvals.sql import writes
from approvals.sql.compiled import compiled_once
from approvals.values.conversation import OWN_KEYS

RUNS_LOOKED_AT = 10_000


def active_version() -> PolicyVersion:
    """Read for every action, which is how running workers see a new version at once."""
    return next(iter(writes.once_a_batch(_latest_version)), None) or _publish_first()


def may_be_switched_off() -> bool:
    """False if no kill switch at all is on."""
    return getattr(active_version(), "has_switch", True)


def may_have_learned_risk() -> bool:
    return getattr(active_version(), "has_model", True)


def digest_key(version: PolicyVersion) -> bytes:
    key = getattr(version, "digest_key", None)
    return bytes.fromhex(key) if key else DigestKey.read()


@compiled_once
def _latest_version() -> QuerySet[PolicyVersion]:
    """With what else bears on every action, to save a query for each."""
    switch, model = Exists(KillSwitch.objects.engaged()), Exists(LearnedModel.objects.all())
    key = Subquery(DigestKey.objects.values("key"))
    return PolicyVersion.objects.annotate(has_switch=switch, has_model=model, digest_key=key)[:1]


def active_policy() -> Policy:
    return active_version().policy


def secret_names(agent: str) -> frozenset[str]:
    """The secret arguments of the tools that this agent is known to have."""
    return secret_names_of(tools_of(agent), active_policy())


def any_secret_names(agent: str, policy: Policy) -> frozenset[str]:
    """Also those of tools that only the policy knows of, as an agent elsewhere may have any."""
    calls = [Call(name, {}, agent) for key in policy.tools for name in (key, key.partition(".")[2])]
    listed = (name for call in calls if call.tool for name in policy.secret_arguments(call))
    return secret_names_of(tools_of(agent), policy).union(listed) - OWN_KEYS


def secret_names_of(tools: Iterable[Tool], policy: Policy) -> frozenset[str]:
    calls = (Call(tool.name, {}, tool.agent, declared=tool.declaration) for tool in tools)
    return frozenset(name for call in calls for name in policy.secret_arguments(call))


def site_now() -> Site:
    deciders = User.objects.deciders()
    groups = Group.objects.filter(members__in=deciders).values_list("name").annotate(Count("pk"))
    outside = Run.objects.filter(elsewhere=True, gateway=False)
    recent = outside.values_list("agent", "started_by__username")
    callers = defaultdict(set)
    for agent, account in recent[:RUNS_LOOKED_AT]:
        callers[agent].add(account)
    used_by = defaultdict(set)
    for agent, account in Run.objects.values_list("agent", "started_by__username")[:RUNS_LOOKED_AT]:
        used_by[account].add(agent)
    return Site(
        tools=known_tools(),
        deciders={EVERYONE: deciders.count(), **dict(groups)},
        memberships={
            frozenset(fold(group.name) for group in user.groups.all())
            for user in deciders.prefetch_related("groups")
        },
        agents=agent_names(),
        accounts=list(User.objects.values_list("username", flat=True)),
        outside_callers=callers,
        used_by=used_by,
        graphs=set(Agent.objects.values_list("name", flat=True)),
        mcp_servers=set(McpServer.objects.values_list("name", flat=True)),
        in_force=active_policy(),
        admins=deciders.filter(role=Role.ADMIN).count(),
        has_shared_destinations=Destination.objects.filter(user=None, group=None).exists(),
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
    return store_version(
        1, policy, audit.SYSTEM, "The examples' policy" if file else "The defaults"
    )


def store_version(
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
    writes.forget_answers()
    audit.record("policy.published", actor=actor, version=number, comment=comment)
    return version
