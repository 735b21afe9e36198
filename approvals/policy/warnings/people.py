"""Reviews that nobody could see or decide."""

from collections.abc import Iterator, Mapping, Sequence

from approvals.policy.document import Policy
from approvals.policy.validation import KnownTool, Problem
from approvals.policy.vocabulary import fold
from approvals.policy.warnings.site import EVERYONE, Site
from approvals.values.changes import Path


def warnings_on_people(policy: Policy, site: Site, tools: Sequence[KnownTool]) -> Iterator[Problem]:
    yield from _new_teams(policy, site)
    yield from _groups_outside_teams(policy, site, tools)
    yield from _no_second_admin(policy, site)
    yield from _too_few_people(policy, {fold(group): size for group, size in site.deciders.items()})


def _new_teams(policy: Policy, site: Site) -> Iterator[Problem]:
    for name, entry in policy.agents.items():
        path = ("agents", name, "groups")
        if entry.groups and site.has_shared_destinations and not site.in_force.agent(name).groups:
            cause = f"Channels and webhooks that have no group will no longer hear of {name}."
            yield Problem(path, cause)


def _groups_outside_teams(
    policy: Policy, site: Site, tools: Sequence[KnownTool]
) -> Iterator[Problem]:
    for index, rule in enumerate(policy.rules):
        members = [groups for groups in site.memberships if fold(rule.group or "") in groups]
        for agent in sorted({t.agent for t in tools if members and t.may_match(policy, rule)}):
            if not any(policy.is_on_team(groups, agent) for groups in members):
                cause = f"Nobody in {rule.group} sees the work of {agent}, so none can decide it."
                yield Problem(("rules", index, "group"), cause)


def _no_second_admin(policy: Policy, site: Site) -> Iterator[Problem]:
    if policy.second_admin and site.admins < 2:
        yield Problem(("second_admin",), "Nothing can be published until there is a second admin.")


def _too_few_people(policy: Policy, deciders: Mapping[str, int]) -> Iterator[Problem]:
    demands: list[tuple[Path, str | None, int]] = [
        (("review", "escalate_to"), policy.review.escalate_to, 1),
        *(
            (("agents", name, "groups"), group, 1)
            for name, entry in policy.agents.items()
            for group in entry.groups
        ),
        *(
            (("rules", index, "group" if rule.group else "approvals"), rule.group, rule.approvals)
            for index, rule in enumerate(policy.rules)
        ),
    ]
    for path, group, needed in demands:
        people = deciders.get(fold(group or EVERYONE), 0)
        if group and not people:
            yield Problem(path, f"The group {group} has no reviewers in it.")
        elif needed > max(people, 1):
            where = f"the group {group}" if group else "the team"
            yield Problem(path, f"It needs {needed} approvers, and {where} has only {people}.")
