"""Who may decide a review."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.db.models import QuerySet

from approvals.core.errors import Invalid
from approvals.core.policies import active_policy
from approvals.core.visibility import READ_ONLY, visibility_of
from approvals.models import Quorum, Review, ReviewKind, User, Verdict

_OTHER_TEAM = "Only members of the groups that this agent belongs to can decide this."


def why_not(user: User, review: Review, verdict: str = Verdict.APPROVE) -> str | None:
    """None if the user may give this verdict."""
    run, visibility = review.run, visibility_of(user)
    if user.is_auditor:
        return READ_ONLY
    if review.agent in visibility.hidden:
        return _OTHER_TEAM
    if (
        review.kind == ReviewKind.QUESTION
        and review.requester_answers
        and run.was_requested_by(user)
    ):
        return None
    if not user.can_review:
        return "An agent's account cannot decide reviews."
    if review.agent in visibility.of_other_teams:
        return _only_members_of(visibility.policy.agent(review.agent).groups)
    if groups := review.groups:
        allowed = [*groups, *filter(None, [review.escalated_to])]
        if not set(allowed) & user.memberships:
            return _only_members_of(dict.fromkeys(group.name for group in allowed))
    if user.is_terminal and verdict != Verdict.REJECT and review.quorums.all():
        return "The policy names who must approve this, so it cannot be done from a terminal."
    if review.independent and verdict != Verdict.REJECT and run.was_requested_by(user):
        return "You asked for this run, so someone else must approve it."
    return None


def _only_members_of(groups: Iterable[str]) -> str:
    return f"Only members of {' or '.join(groups)} can decide this."


def has_quorum(review: Review) -> bool:
    """Call after a vote. Someone since deactivated, or no longer in the team, does not count."""
    quorums = Quorum.objects.filter(review=review) if review.may_have_quorums else ()
    if not quorums:
        return True
    voters = deciders_for(review.agent).filter(pk__in=[user.pk for user in review.approvers])
    for quorum in quorums:
        counted = voters
        if quorum.group_id:
            counted = voters.filter(groups__in={quorum.group_id, review.escalated_to_id} - {None})
        if counted.distinct().count() < quorum.count:
            return False
    return True


def deciders_for(agent: str) -> QuerySet[User]:
    policy, deciders = active_policy(), User.objects.deciders()
    if not policy.agent(agent).groups:
        return deciders
    teams = [group for group in Group.objects.all() if policy.is_on_team([group], agent)]
    return deciders.filter(pk__in=User.objects.filter(groups__in=teams).values("pk"))


def group_named(name: str) -> Group:
    name = name.strip()
    if not 0 < len(name) <= 150:
        raise Invalid({"group": "A group's name takes 1 to 150 characters."})
    existing = Group.objects.filter(name__iexact=name).first()
    return existing or Group.objects.get_or_create(name=name)[0]
