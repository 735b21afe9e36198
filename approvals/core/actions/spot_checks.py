"""Have a person look at a random sample of the actions that ran alone."""

import secrets
from decimal import Decimal

from approvals.core.locks import LockedRun
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.models import Action, ReviewKind

# The system's generator: an agent's code shares the process, and could seed the usual one.
_chance = secrets.SystemRandom()


def rate_for(action: Action) -> Decimal:
    policy = action.policy_version.policy
    rate = policy.spot_check_rate_for(action.call, was_lowered=action.basis != "score")
    if action.grant_id is None:
        return rate
    # One person's say-so is checked at least once, whatever the rate.
    return rate if Action.objects.filter(grant=action.grant_id).exists() else Decimal(1)


def sample(run: LockedRun, action: Action) -> None:
    """Call once, when the action has succeeded."""
    if is_picked(action):
        open_review(run, request_for(action), action)


def draw() -> float:
    return _chance.random()


def is_picked(action: Action) -> bool:
    if not action.spot_check_rate:
        return False
    drawn = draw() if action.second_opinion is None else action.opinion.draw
    return drawn < action.spot_check_rate


def request_for(action: Action) -> ReviewRequest:
    return ReviewRequest(
        kind=ReviewKind.SPOT_CHECK,
        key=f"spot_check:{action.pk}",
        reasons=[_why_picked(action), *action.assessment.reasons],
    )


def _why_picked(action: Action) -> str:
    rate = Decimal(action.spot_check_rate)
    if rate == 1 and action.grant_id:
        return "It ran alone under a grant, whose first call is always checked afterwards"
    if rate == 1:
        return "It ran alone, and every such call is checked afterwards"
    return f"It ran alone, and {(rate * 100).normalize():f}% of such calls are picked at random"
