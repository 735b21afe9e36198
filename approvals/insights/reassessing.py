"""What another policy would have made of a past action."""

from dataclasses import replace

from approvals.core.actions.assessing import context_then
from approvals.insights.learning import scoring
from approvals.models import Action, Opinion
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.document import Policy


def reassess(policy: Policy, action: Action, context: Context | None = None) -> Assessment:
    """By default with the trust and spend that it met at the time."""
    context = context or replace(context_then(action, policy), grant=None, suspended=())
    if policy.reads_learned_risk and action.learned_risk is None:
        scoring.score(action)
    opinion = Opinion.objects.filter(action=action, reader=policy.reader_for(action.agent)).first()
    # An edit made by a reviewer would not be made without one.
    call = replace(action.call, args=action.run.reveal(action.proposed_args))
    call = replace(call, second_opinion=opinion.p_wrong if opinion else None)
    assessment = evaluator.assess(policy, call, context)
    was_asked_for = action.reviews.filter(raised_by_graph=True).exists()
    return evaluator.with_graphs_request(assessment, policy, call) if was_asked_for else assessment
