"""Give actions their learned risk."""

import logging
from datetime import datetime
from functools import lru_cache
from typing import Any

from approvals.core.runs.steps import state_at
from approvals.insights.backtest.export import model_in
from approvals.insights.backtest.history import Line
from approvals.insights.learning.model import Estimate, RiskModel
from approvals.insights.learning.signals import signals_of
from approvals.models import Action, LearnedModel, Opinion, Tool

logger = logging.getLogger(__name__)


def current_model() -> RiskModel | None:
    latest = LearnedModel.objects.values_list("pk", "trained_at").last()
    return _load(*latest) if latest else None


@lru_cache(maxsize=1)
def _load(pk: int, trained_at: datetime) -> RiskModel:
    # The latest again, since training may have replaced that row this instant.
    weights = LearnedModel.objects.values_list("weights", flat=True).last()
    return RiskModel.model_validate(weights)


def score(action: Action, opinion: float | None = None) -> None:
    """Sets its fields, unsaved. Without a model, or if that fails, it has none."""
    try:
        if model := current_model():
            spoke = model_in(state_at(action.run))
            estimate = _estimate(model, action, action.proposed_args, spoke, opinion)
            action.learned_risk, action.learned_reasons = estimate.risk, estimate.reasons
    except (ValueError, RecursionError):
        logger.exception("Action %s gets no learned risk", action.pk)


def add_opinion(opinion: Opinion) -> None:
    """Not where a rule has read the risk, which stays the record, nor to give away a blind one."""
    action, model = opinion.action, current_model()
    is_read = action.policy_version.policy.reads_learned_risk
    if model and model.blend and not (is_read or opinion.is_blind):
        score(action, opinion.p_wrong)
        action.save(update_fields=["learned_risk", "learned_reasons"])


def estimate_imagined(tool: Tool, args: dict[str, Any]) -> Estimate | None:
    call, model = Action(agent=tool.agent, tool=tool.name, declared=tool.declared), current_model()
    return _estimate(model, call, args) if model else None


def _estimate(
    model: RiskModel, action: Action, args: Any, spoke: str = "", opinion: float | None = None
) -> Estimate:
    names = {"run": "any", "agent": action.agent, "tool": action.tool, "model": spoke}
    line = Line.model_validate(names | {"args": args, "facts": action.declared})
    return model.estimate(action.tool, signals_of(line), opinion)
