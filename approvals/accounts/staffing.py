"""Find the rules and the waiting reviews for which there are too few people."""

from collections import Counter
from collections.abc import Iterable, Iterator

from django.db.models import Count, Q

from approvals.core.policies import active_policy, warnings_for
from approvals.core.visibility import Agents, closed_to
from approvals.models import Review, Run, User
from approvals.models.reviews import ReviewQuerySet
from approvals.policy.assessment import Approvers
from approvals.policy.document import Policy
from approvals.policy.validation import Problem
from approvals.policy.vocabulary import fold
from approvals.values.text import counted


def warnings() -> list[str]:
    """Compare these before and after a change to the team, to see what the change has caused."""
    policy = active_policy()
    found = [f"{_part_of(policy, problem)}: {problem.cause}" for problem in warnings_for(policy)]
    return [*found, *stuck_reviews()]


def _part_of(policy: Policy, problem: Problem) -> str:
    match problem.path:
        case ("rules", int(index), *_):
            return f"The rule “{policy.rules[index].name}”"
        case ("agents", str(name), *_):
            return f"The agent {name}"
        case ("review", "escalate_to"):
            return "Escalation"
    return "The policy"


def stuck_in_teams() -> list[str]:
    """Of the agents that have groups, since no other reviewer will come across those."""
    teams = closed_to([], active_policy())
    return stuck_reviews(teams.named_in("agent")) if teams else []


def stuck_reviews(among: Q | None = None) -> list[str]:
    policy, waiting = active_policy(), Review.objects.open().filter(among or Q())
    deciders = list(User.objects.deciders().prefetch_related("groups"))
    team_of = {
        agent: [user for user in deciders if policy.is_on_team(user.memberships, agent)]
        for agent in policy.teams
    }
    unseen = Agents(frozenset(agent for agent, team in team_of.items() if not team))
    found = [
        f"{counted(total, 'waiting review')} of {agent} cannot be seen by any reviewer: there is "
        f"none in {' or '.join(policy.agent(agent).groups)}."
        for agent, total in _totals_by_agent(waiting, unseen)
    ]
    absent = (a for a, team in team_of.items() if team and all(user.is_away for user in team))
    found += [
        f"Everyone who may decide the {counted(total, 'waiting review')} of {agent} is away."
        for agent, total in _totals_by_agent(waiting, Agents(frozenset(absent)))
    ]
    return [*found, *_short_of_approvers(unseen.left_out_of(waiting), deciders, team_of)]


def _totals_by_agent(reviews: ReviewQuerySet, agents: Agents) -> Iterable[tuple[str, int]]:
    theirs = reviews.filter(agents.named_in("agent")) if agents else reviews.none()
    return theirs.values_list("agent").annotate(Count("pk")).order_by("agent")


def _short_of_approvers(
    reviews: ReviewQuerySet, deciders: list[User], team_of: dict[str, list[User]]
) -> Iterator[str]:
    accounts = User.objects.in_bulk()
    demands = (
        reviews.filter(Q(quorums__isnull=False) | Q(independent=True))
        .values_list(
            *("quorums__group", "quorums__group__name", "quorums__count", "escalated_to"),
            *("independent", "agent", "run__started_by", "run__on_behalf_of"),
        )
        .annotate(Count("pk"))
        .order_by()
    )
    stuck: Counter[tuple[str, str | None, int, int]] = Counter()
    for group, name, needed, escalated_to, independent, agent, account, person, total in demands:
        run = Run(started_by=accounts[account], on_behalf_of=person)
        able = sum(
            not (independent and run.was_requested_by(user))
            for user in team_of.get(fold(agent), deciders)
            if group is None or {group, escalated_to} & {own.pk for own in user.memberships}
        )
        if able < (needed or 1):
            stuck[agent if fold(agent) in team_of else "", name, needed or 1, able] += total
    for (agent, name, needed, able), total in stuck.items():
        approvers = Approvers(needed, name)
        way = " Only those in the agent's groups count. Add some, or escalate." if agent else ""
        yield (
            f"{counted(total, 'waiting review')}{agent and f' of {agent}'} cannot be approved: it "
            f"takes {approvers}, and {f'only {able}' if able else 'nobody'} may approve.{way}"
        )
