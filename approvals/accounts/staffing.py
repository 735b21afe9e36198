"""Find the rules and the waiting reviews for which there are too few people."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Count, Q

from approvals.core.policies import active_policy, warnings_for
from approvals.models import Review, Run, User
from approvals.policy.document import Policy
from approvals.policy.validation import Problem
from approvals.values.text import counted


def warnings() -> list[str]:
    """Compare these before and after a change to the team, to see what the change has caused."""
    policy = active_policy()
    found = [f"{_part_of(policy, problem)}: {problem.cause}" for problem in warnings_for(policy)]
    return [*found, *_stuck_reviews()]


def _part_of(policy: Policy, problem: Problem) -> str:
    match problem.path:
        case ("rules", int(index), *_):
            return f"The rule “{policy.rules[index].name}”"
        case ("review", "escalate_to"):
            return "Escalation"
    return "The policy"


def _stuck_reviews() -> Iterator[str]:
    deciders = list(User.objects.deciders().prefetch_related("groups"))
    groups_of = {user: {group.name for group in user.groups.all()} for user in deciders}
    accounts = User.objects.in_bulk()
    demands = (
        Review.objects.open()
        .filter(Q(quorums__isnull=False) | Q(independent=True))
        .values_list(
            *("quorums__group__name", "quorums__count", "escalated_to__name", "independent"),
            *("run__started_by", "run__on_behalf_of"),
        )
        .annotate(Count("pk"))
        .order_by()
    )
    stuck: Counter[tuple[str | None, int, int]] = Counter()
    for group, needed, escalated_to, independent, account, person, reviews in demands:
        run = Run(started_by=accounts[account], on_behalf_of=person)
        able = sum(
            not (independent and run.was_requested_by(user))
            for user in deciders
            if group is None or groups_of[user] & {group, escalated_to}
        )
        if able < (needed or 1):
            stuck[group, needed or 1, able] += reviews
    for (group, needed, able), reviews in stuck.items():
        approvers = counted(needed, "approver") + (f" from {group}" if group else "")
        yield (
            f"{counted(reviews, 'waiting review')} cannot be approved: it takes {approvers}, "
            f"and {f'only {able}' if able else 'nobody'} may approve."
        )
