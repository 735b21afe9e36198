"""Make and change groups."""

from django.contrib.auth.models import Group
from django.db import transaction

from approvals import audit
from approvals.core import team_changes
from approvals.core.errors import Conflict
from approvals.core.policies import active_policy
from approvals.core.reviews.permissions import group_named
from approvals.models import Destination, ProviderGroup, Quorum, Review, User, WorkingHours
from approvals.policy.vocabulary import fold


@transaction.atomic
def add(name: str, actor: audit.Actor) -> Group:
    group = group_named(name)
    audit.record("group.added", actor=actor, group=group.name)
    return group


@transaction.atomic
def set_membership(user: User, group: Group, actor: audit.Actor, *, member: bool) -> None:
    (user.groups.add if member else user.groups.remove)(group)
    if not member:
        team_changes.revoke_lost_rights(actor)
    kind = "group.joined" if member else "group.left"
    audit.record(kind, actor=actor, group=group.name, user=user.username)


@transaction.atomic
def set_hours(group: Group, hours: WorkingHours | None, actor: audit.Actor) -> None:
    WorkingHours.objects.filter(group=group).delete()
    if hours:
        hours.save()
    about = {"hours": str(hours or "always"), "holidays": hours.holidays if hours else []}
    audit.record("group.hours_set", actor=actor, group=group.name, **about)


def is_in_use(group: Group) -> bool:
    policy = active_policy()
    named = {fold(policy.review.escalate_to), *(fold(rule.group) for rule in policy.rules)}
    return (
        fold(group.name) in named.union(*policy.teams.values())
        or User.objects.filter(groups=group).exists()
        or Quorum.objects.filter(group=group).exists()
        or Review.objects.filter(escalated_to=group).exists()
        or Destination.objects.filter(group=group).exists()
        or ProviderGroup.objects.filter(groups=group).exists()
    )


@transaction.atomic
def remove(group: Group, actor: audit.Actor) -> None:
    if is_in_use(group):
        raise Conflict(f"{group} has members, or the policy, a review or a setting names it.")
    audit.record("group.removed", actor=actor, group=group.name)
    group.delete()
