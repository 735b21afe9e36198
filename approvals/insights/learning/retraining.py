"""Train the model again as decisions accumulate."""

from collections.abc import Iterator
from dataclasses import replace

from django.db import transaction
from django.db.models import Max

from approvals import audit
from approvals.core.policies import active_policy
from approvals.insights import analyses
from approvals.insights.backtest.export import replayable, stored_lines, with_findings
from approvals.insights.backtest.history import Line
from approvals.insights.learning import scoring
from approvals.insights.learning.evaluation import (
    held_out_scores,
    learned,
    rate_per_tool,
    trade_off,
)
from approvals.insights.learning.training import (
    MOST_JUDGED,
    TooLittleHistory,
    examples_in,
    is_enough,
    train,
)
from approvals.models import (
    Action,
    Analysis,
    AnalysisKind,
    Decision,
    Incident,
    LearnedModel,
    Review,
    ReviewKind,
)

# After this many more decisions, or this share more, whichever is greater.
RETRAIN_AFTER, RETRAIN_AFTER_SHARE = 10, 0.05


def judged_so_far() -> tuple[int, int]:
    """How many actions are judged, and how many of those were wrong."""
    actions = with_findings(replayable())
    return actions.filter(is_judged=True).count(), actions.filter(is_wrong=True).count()


def request_if_due() -> None:
    """Called often, so it counts the history only once enough has been decided since."""
    decisions = Decision.objects.aggregate(last=Max("pk"))["last"] or 0
    mark = decisions + Incident.objects.upheld().count()
    last = Analysis.objects.filter(kind=AnalysisKind.TRAINING).first()
    if last and not last.has_ended:
        return
    trained_on = LearnedModel.objects.values_list("judged", flat=True).last() or 0
    news = abs(mark - (last.subject["mark"] if last else 0))
    if news < max(RETRAIN_AFTER, RETRAIN_AFTER_SHARE * trained_on):
        return
    enough = is_enough(*judged_so_far())
    with transaction.atomic():
        requested = analyses.request(AnalysisKind.TRAINING, {"mark": mark})
        if not enough:
            analyses.Claim(requested).end()


def run_training(claim: analyses.Claim) -> None:
    policy = active_policy()
    examples = examples_in(_lines(claim), lambda line: line.opinion_under(policy))
    try:
        model = train(examples)
    except TooLittleHistory:
        claim.end()
        return
    wrong = [example.wrong for example in examples]
    methods = {"learned": learned, "rate_per_tool": rate_per_tool}
    scores = {name: held_out_scores(examples, method) for name, method in methods.items()}
    trade_offs = {name: trade_off(s, wrong).model_dump() for name, s in scores.items() if s}
    # For rules, which get the risk before there is an opinion.
    unread = [replace(example, opinion=None) for example in examples]
    for_rules = scores["learned"] if unread == examples else held_out_scores(unread)
    held_out = dict(zip((example.id for example in examples), for_rules or (), strict=False))
    with transaction.atomic():
        claim.end()
        stored = LearnedModel.objects.create(
            weights=model.model_dump(),
            trade_offs=trade_offs,
            held_out=held_out,
            judged=len(examples),
            wrong=sum(wrong),
        )
        LearnedModel.objects.exclude(pk=stored.pk).delete()
        audit.record("model.trained", judged=stored.judged, wrong=stored.wrong)
    _score_waiting()


def _lines(claim: analyses.Claim) -> Iterator[Line]:
    actions = with_findings(replayable()).filter(is_judged=True)
    latest = actions.order_by("-created_at").values_list("created_at", flat=True)
    if oldest := latest[MOST_JUDGED:].first():
        actions = actions.filter(created_at__gte=oldest)
    actions = Action.objects.filter(pk__in=actions.values("pk"))
    total = actions.count()
    for done, line in enumerate(stored_lines(actions, context=True)):
        claim.report(done, total)
        yield line


def _score_waiting() -> None:
    """Reviews that opened before there was a model, so that the queue can order them too."""
    reviews = Review.objects.open().filter(kind=ReviewKind.APPROVAL)
    unscored = Action.objects.filter(reviews__in=reviews, learned_risk=None)
    for pk in list(unscored.values_list("pk", flat=True)):
        action = Action.objects.select_related("run", "policy_version").get(pk=pk)
        # Where a rule saw that there was none, that stays the record.
        if not action.policy_version.policy.reads_learned_risk:
            scoring.score(action)
            action.save(update_fields=["learned_risk", "learned_reasons"])
