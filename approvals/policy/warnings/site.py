"""What a policy is checked against."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from approvals.policy.document import Policy
from approvals.policy.validation import KnownTool

EVERYONE = ""


@dataclass(frozen=True)
class Site:
    tools: Sequence[KnownTool] = ()
    # How many people can decide in each group, and under `EVERYONE` in all.
    deciders: Mapping[str, int] = field(default_factory=dict)
    memberships: Collection[frozenset[str]] = ()  # each decider's groups, folded
    agents: Collection[str] = ()
    accounts: Collection[str] = ()
    # The accounts that have sent actions from elsewhere, by the agent that they named.
    outside_callers: Mapping[str, Collection[str]] = field(default_factory=dict)
    # The agents that each account has lately started, or sent actions for.
    used_by: Mapping[str, Collection[str]] = field(default_factory=dict)
    graphs: Collection[str] = ()
    mcp_servers: Collection[str] = ()
    in_force: Policy = field(default_factory=Policy)
    admins: int = 2
    has_shared_destinations: bool = False  # channels or webhooks with no group
