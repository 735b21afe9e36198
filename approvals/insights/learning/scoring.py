"""Give actions their learned risk."""

import logging
from datetime import datetime
from functools import lru_cache
from typing import Any

from approvals.core.runs.steps import state_at
from approvals.insights.backtest.export import as_messages, model_in, result_of, talk_in
from approvals.insights.backtest.history import Line
from approvals.insights.learning.model import Estimate, RiskModel
from approvals.insights.learning.signals import CALLS_REMEMBERED, MESSAGES_REMEMBERED, RunSoFar
from approvals.models import Action, LearnedModel, Tool

logger = logging.getLogger(__name__)


def current_model() -> RiskModel | None:
    latest = LearnedModel.objects.values_list("pk", "trained_at").last()
    return _load(*latest) if latest else None


@lru_cache(maxsize=1)
def _load(pk: int, trained_at: datetime) -> RiskModel:
    # The latest again, since training may have replaced that row this instant.
    weights = LearnedModel.objects.values_list("weights", flat=True).last()
    return RiskModel.model_validate(weights)


def score(action: Action) -> None:
    """Sets the action's learned risk, unsaved. With no model, or on a fault, it has none."""
    try:
        estimate = _estimate(model, action) if (model := current_model()) else None
    except (ValueError, RecursionError):
        logger.exception("Action %s gets no learned risk", action.pk)
        return
    if estimate:
        action.learned_risk, action.learned_reasons = estimate.risk, estimate.reasons


def estimate_first_call(tool: Tool, args: dict[str, Any]) -> Estimate | None:
    """For a call that nobody made, with nothing before it in its run."""
    names = {"run": "imagined", "agent": tool.agent, "tool": tool.name}
    line = Line.model_validate(names | {"args": args, "facts": tool.declared})
    model = current_model()
    return model.estimate(tool.name, RunSoFar().signals(line)) if model else None


def _estimate(model: RiskModel, action: Action) -> Estimate:
    run = RunSoFar()
    earlier = action.run.actions.filter(created_at__lt=action.created_at).order_by("-created_at")
    latest = earlier.only("run", "agent", "tool", "proposed_args", "status", "reason", "result")
    for past in reversed(latest[:CALLS_REMEMBERED]):
        run.remember(_line(past, args=past.proposed_args, result=result_of(past)))
    state = state_at(action.run)
    talk = talk_in(state)[-MESSAGES_REMEMBERED:]
    line = _line(
        action,
        args=action.proposed_args,
        facts=action.declared,
        model=model_in(state),
        messages=as_messages(talk),
    )
    run.hear(line)
    return model.estimate(action.tool, run.signals(line))


def _line(action: Action, **fields: object) -> Line:
    names = {"run": str(action.run_id), "agent": action.agent, "tool": action.tool}
    return Line.model_validate(names | fields)
