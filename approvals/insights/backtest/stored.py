"""Backtest a policy on the stored history."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from statistics import fmean

from django.db import transaction
from django.utils import timezone

from approvals.core.drafts import Draft
from approvals.core.locks import lock_name
from approvals.core.policies import active_policy
from approvals.insights import analyses
from approvals.insights.backtest.comparison import Comparison, Outcome, replay_both
from approvals.insights.backtest.export import replayable, stored_lines
from approvals.insights.backtest.history import Line
from approvals.insights.backtest.replay import REVIEWED
from approvals.insights.calibration.counting import ASSUMED_SECONDS
from approvals.insights.learning import scoring
from approvals.insights.learning.model import RiskModel
from approvals.insights.learning.signals import signals_of
from approvals.insights.reassessing import reassess
from approvals.insights.second_opinion.backtesting import Answers, Scored
from approvals.models import (
    Analysis,
    AnalysisKind,
    Decision,
    Incident,
    LearnedModel,
    PolicyVersion,
    ReviewKind,
)
from approvals.policy.document import Policy

STALE_AFTER = timedelta(hours=1)
FEWEST_VOTES, VOTES_AVERAGED = 10, 1_000


@transaction.atomic
def backtest_of(draft: Draft, *, again: bool = False) -> Analysis:
    """Asks for one, unless this very draft has a recent one. Raises InvalidPolicy."""
    lock_name("backtest")
    found = Analysis.objects.filter(kind=AnalysisKind.BACKTEST).first()
    if found and found.subject["stamp"] == draft.stamp:
        is_stale = again or found.requested_at < timezone.now() - STALE_AFTER
        if not (found.has_ended and is_stale):
            return found
    subject = {"stamp": draft.stamp, "before": draft.active.pk, "after": draft.policy().to_json()}
    return analyses.request(AnalysisKind.BACKTEST, subject)


def run_backtest(claim: analyses.Claim) -> None:
    before = PolicyVersion.objects.get(pk=claim.analysis.subject["before"]).policy
    after = Policy.model_validate(claim.analysis.subject["after"])
    total, incidents = replayable().count(), {}
    comparison = Comparison(after, seconds_to_decide())
    for done, outcome in enumerate(replay_stored(before, after)):
        claim.report(done, max(done, total))
        comparison.add(outcome)
        if outcome.line.incident:
            incidents[outcome.line.id] = outcome.after.tier
    claim.end({"report": comparison.report().model_dump(mode="json"), "incidents": incidents})


def seconds_to_decide() -> dict[str, int]:
    """The team's recent pace in each tier, where enough votes have been timed."""
    timed = Decision.objects.filter(review__kind=ReviewKind.APPROVAL, seconds__isnull=False)
    latest = list(timed.order_by("-id").values_list("review__tier", "seconds")[:VOTES_AVERAGED])
    pace = {}
    for tier in REVIEWED:
        times = [seconds or 0 for theirs, seconds in latest if theirs == tier]
        pace[tier] = round(fmean(times) if len(times) >= FEWEST_VOTES else ASSUMED_SECONDS)
    return pace


def replay_stored(
    before: Policy, after: Policy, model: RiskModel | None = None
) -> Iterator[Outcome]:
    return replay_both(scored_history(before, after, model), before, after)


def scored_history(before: Policy, after: Policy, model: RiskModel | None = None) -> Scored:
    """With a `model`, every action is scored by it alone."""
    actions = replayable().filter(created_at__lte=timezone.now())
    installed = None
    if not model and (before.reads_learned_risk or after.reads_learned_risk):
        installed = scoring.current_model()
    answers = Answers(after)
    stored = stored_lines(actions, context=bool(model or installed), real_args=True)
    lines = (answers.given_to(line, line.id) for line in stored)
    return _filled_in(lines, installed) if installed else with_risk(lines, model, after)


def with_risk(lines: Iterable[Line], model: RiskModel | None, policy: Policy) -> Scored:
    for line in lines:
        opinion = None if policy.reads_learned_risk else line.opinion_under(policy)
        risk = model.risk(line.tool, signals_of(line), opinion) if model else None
        yield line, line.replay.learned_risk if risk is None else risk


def _filled_in(lines: Iterable[Line], model: RiskModel) -> Scored:
    """The risk that a rule would have seen, from a model that did not know the verdict."""
    held_out = LearnedModel.objects.values_list("held_out", flat=True).last() or {}
    versions = PolicyVersion.objects.all()
    asked = {str(version.pk) for version in versions if version.policy.reads_learned_risk}
    for line in lines:
        # Where no rule read it, the stored one may have had the second opinion added.
        is_plain = line.replay.learned_risk is not None and not line.replay.second_opinions
        if is_plain or line.policy_version in asked:
            yield line, line.replay.learned_risk
        elif line.id in held_out:
            yield line, held_out[line.id]
        else:
            yield line, model.risk(line.tool, signals_of(line))


def incidents_let_through(policy: Policy, backtest: Analysis | None = None) -> list[Incident]:
    """Answers at once: an action that the backtest has not replayed is assessed by itself."""
    replayed = backtest.result["incidents"] if backtest and backtest.result else {}
    incidents = Incident.objects.upheld().filter(action__isnull=False, run__pruned_at=None)
    return [
        incident
        for incident in incidents.select_related("run", "action__run").defer("action__replay")
        if incident.action
        and (replayed.get(str(incident.action_id)) or reassess(policy, incident.action).tier)
        == "auto"
    ]


def incidents_reopened(
    policy: Policy, backtest: Analysis | None = None
) -> tuple[list[Incident], list[Incident]]:
    """Of those that it lets through: the ones that the policy in force stops, and the rest."""
    passing = incidents_let_through(policy, backtest)
    today = incidents_let_through(active_policy()) if passing else []
    return [each for each in passing if each not in today], [e for e in passing if e in today]
