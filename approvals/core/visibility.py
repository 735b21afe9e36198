"""Who sees whose work. Every page, export, API and message asks here.

An agent with `groups` in the policy belongs to those teams: reviewers and auditors outside them
find nothing of it. Admins see everything, since they can change the policy, but they too decide
only for their own teams. An application's account sees the runs that it started.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from django.db.models.lookups import In

from approvals.core import catalog
from approvals.core.errors import Forbidden
from approvals.core.policies import active_policy
from approvals.models import (
    Action,
    AuditEvent,
    Grant,
    Incident,
    Opinion,
    Review,
    Role,
    Run,
    Tool,
    User,
)
from approvals.models.grants import GrantQuerySet
from approvals.models.incidents import IncidentQuerySet
from approvals.models.reviews import ReviewQuerySet
from approvals.policy.document import Policy
from approvals.policy.vocabulary import fold

READ_ONLY = "An auditor can read, and change nothing."

Rows = TypeVar("Rows", bound=QuerySet)  # type: ignore[type-arg]


@dataclass(frozen=True)
class Agents:
    """A set of agents, in any letter case."""

    names: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.names)

    def __contains__(self, agent: str) -> bool:
        return fold(agent) in self.names

    def left_out_of(self, rows: Rows, field: str = "agent") -> Rows:
        return rows.exclude(self.named_in(field)) if self else rows

    def named_in(self, field: str) -> Q:
        """Databases fold only ASCII for certain, and none folds `ß` as Python does."""
        found = Q(In(Lower(field), sorted(self.names))) | Q(**{f"{field}__in": self._spellings})
        if patterns := [_in_any_case(name) for name in self.names if not name.isascii()]:
            found |= Q(**{f"{field}__regex": f"^({'|'.join(patterns)})$"})
        return found

    @cached_property
    def _spellings(self) -> list[str]:
        return [name for name in catalog.agent_names() if name in self]


def _in_any_case(name: str) -> str:
    return "".join(f"({c}|{c.upper()})" if c.isalpha() else re.escape(c) for c in name)


def closed_to(groups: Iterable[object], policy: Policy) -> Agents:
    """The agents that belong to teams, and to none of these groups."""
    own = {fold(str(group)) for group in groups}
    return Agents(frozenset(a for a, teams in policy.teams.items() if teams.isdisjoint(own)))


class Visibility:
    def __init__(self, user: User, policy: Policy | None = None) -> None:
        self.user, self._policy = user, policy

    @cached_property
    def policy(self) -> Policy:
        return self._policy or active_policy()

    @cached_property
    def of_other_teams(self) -> Agents:
        return closed_to(self.user.memberships, self.policy) if self.policy.teams else Agents()

    @cached_property
    def hidden(self) -> Agents:
        """A terminal has the whole database anyway, and `accounts` limits an application."""
        is_limited = self.user.role in (Role.REVIEWER, Role.AUDITOR) and not self.user.is_terminal
        return self.of_other_teams if is_limited else Agents()

    def sees(self, run: Run) -> bool:
        if self.user.can_read:
            return run.agent not in self.hidden
        return run.started_by_id == self.user.pk

    def knows_of(self, agent: str) -> bool:
        """For what is said of an agent as a whole, such as its tools or why it was stopped."""
        if self.user.can_read:
            return agent not in self.hidden
        has_team = self.policy.agent(agent).groups
        return not (has_team and self.policy.why_not_as(agent, self.user.username))

    def knows_of_tool(self, tool: str) -> bool:
        """False for one that only other teams' agents have."""
        agents = Tool.objects.filter(name__iexact=tool).values_list("agent", flat=True)
        return not (tool and self.hidden and agents) or any(map(self.knows_of, agents))

    def agents(self) -> list[str]:
        return [name for name in catalog.agent_names() if self.knows_of(name)]

    def tools(self) -> list[str]:
        return catalog.tool_names(self.agents()) if self.hidden else catalog.tool_names()

    def runs(self) -> QuerySet[Run]:
        return self._only_theirs(Run.objects.all(), "agent", "started_by")

    def reviews(self) -> ReviewQuerySet:
        return self._only_theirs(Review.objects.all(), "agent", "run__started_by")

    def actions(self) -> QuerySet[Action]:
        return self._only_theirs(Action.objects.all(), "agent", "account")

    def opinions(self) -> QuerySet[Opinion]:
        return self._only_theirs(Opinion.objects.all(), "action__agent")

    def grants(self) -> GrantQuerySet:
        return self._only_theirs(Grant.objects.all(), "review__agent")

    def incidents(self) -> IncidentQuerySet:
        return self._only_theirs(Incident.objects.all(), "agent")

    def events(self) -> QuerySet[AuditEvent]:
        """An event about no run, such as a change of policy, may tell of any agent."""
        events = AuditEvent.objects.filter(run__isnull=False) if self.hidden else AuditEvent.objects
        return self._only_theirs(events.all(), "run__agent")

    def _only_theirs(self, rows: Rows, agent: str, account: str = "") -> Rows:
        if self.user.can_read:
            return self.hidden.left_out_of(rows, agent)
        return rows.filter(**{account: self.user}) if account else rows.none()


def visibility_of(user: User, policy: Policy | None = None) -> Visibility:
    """Kept on the user, who is read afresh for each request. Giving the policy renews it."""
    if policy or not user.visibility:
        user.visibility = Visibility(user, policy)
    found: Visibility = user.visibility
    return found


def as_application(user: User) -> User:
    """For a graph that acts for a person: it decides nothing, and reaches no other team."""
    if user.is_auditor:
        raise Forbidden(READ_ONLY)
    visibility = visibility_of(user)
    visibility.hidden = visibility.hidden  # worked out now, by the real role
    user.role = Role.AGENT  # never saved
    return user


def why_not_use(user: User, agent: str, policy: Policy) -> str | None:
    """None if the user may start this agent, or act under its name."""
    if user.is_auditor:
        return READ_ONLY
    if agent in visibility_of(user).hidden:
        return f"You are in none of the groups that {agent} belongs to."
    return policy.why_not_as(agent, user.username)
