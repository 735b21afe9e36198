"""How much reviewing by learned risk would save, and what it would miss."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from approvals.insights.learning.evaluation import FOLDS, TradeOff
from approvals.insights.learning.retraining import judged_so_far
from approvals.insights.learning.training import TooLittleHistory, is_enough
from approvals.models import Analysis, AnalysisKind, LearnedModel, Run
from approvals.views.access import PageRequest, readers_only
from approvals.views.trade_offs import TICKS, line_of

SHARE_QUOTED = 0.7


@require_GET
@readers_only
def learned_risk(request: PageRequest) -> HttpResponse:
    model = LearnedModel.objects.defer("weights", "held_out").last()
    training = Analysis.objects.filter(kind=AnalysisKind.TRAINING).first()
    simulated = Run.objects.filter(simulated=True).exists
    context: dict[str, object] = {
        "model": model,
        "training": training,
        "folds": FOLDS,
        "simulated": simulated,
    }
    if model is None and not is_enough(*(so_far := judged_so_far())):
        context["shortage"] = str(TooLittleHistory(*so_far))
    elif model and model.trade_offs:
        learned = TradeOff.model_validate(model.trade_offs["learned"])
        by_tool = TradeOff.model_validate(model.trade_offs["rate_per_tool"])
        context |= {
            "learned": learned,
            "by_tool": by_tool,
            "quoted": learned.at(SHARE_QUOTED),
            "lines": [
                ("learned", "Learned risk", line_of(learned)),
                ("by-tool", "Rate per tool", line_of(by_tool)),
            ],
            "rows": list(zip(learned.points, by_tool.points, strict=True))[2:-1:2],
            "ticks": TICKS,
        }
    return render(request, "learned_risk.html", context)
