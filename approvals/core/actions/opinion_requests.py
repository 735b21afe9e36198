"""The row that tells a worker to get a second opinion on a held action."""

from datetime import timedelta

from django.utils import timezone

from approvals.core.actions import spot_checks
from approvals.models import Action, Opinion
from approvals.models.opinions import SIMULATED

# How long one waits for a worker: an awaited one holds up its review.
AWAITED_WAITS, OTHERS_WAIT = timedelta(minutes=1), timedelta(hours=1)
# A subgraph's conversation is stored only once its run has stopped, which then ends this wait.
SUBGRAPH_WAITS = timedelta(seconds=10)


def for_action(action: Action, in_subgraph: bool) -> Opinion | None:
    """Unsaved. None while the policy names no model."""
    policy, now = action.policy_version.policy, timezone.now()
    if not (model := policy.second_opinion.model):
        return None
    if model == SIMULATED and not policy.agent(action.agent).procedure:
        return None  # the demo leaves a site's own agents alone
    waiting = action.assessment.needs_opinion
    exemptions = [name for name in map(str.casefold, waiting) if name in policy.passing_on_opinion]
    return Opinion(
        action=action,
        reader=policy.reader_for(action.agent),
        model=model,
        draw=spot_checks.draw(),
        blind_rate=float(policy.second_opinion.blind_rate),
        spot_check_rate=float(policy.spot_check_rate_for(action.call, was_lowered=True)),
        exemptions=exemptions,
        is_awaited=bool(waiting),
        due_at=now + SUBGRAPH_WAITS if in_subgraph else now,
        ends_by=now + (AWAITED_WAITS if waiting else OTHERS_WAIT),
    )
