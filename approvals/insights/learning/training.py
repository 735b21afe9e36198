"""Fit a model to judged calls. The same calls always give the same model."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from approvals.insights.backtest.history import Line
from approvals.insights.learning.model import Blend, RiskModel, Scale, ToolModel, log_odds, scaled
from approvals.insights.learning.signals import Signals, signals_of

FEWEST_JUDGED = 50
FEWEST_OF_EACH = 10
MOST_JUDGED = 20_000


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    person: str
    tool: str
    signals: Signals
    wrong: bool
    opinion: float | None = None


class TooLittleHistory(ValueError):
    def __init__(self, judged: int, wrong: int) -> None:
        super().__init__(
            f"Learning needs {FEWEST_JUDGED} judged actions, of which {FEWEST_OF_EACH} were "
            f"rejected and {FEWEST_OF_EACH} approved. So far {judged} are judged: "
            f"{wrong} rejected, {judged - wrong} approved."
        )


def is_enough(judged: int, wrong: int) -> bool:
    return judged >= FEWEST_JUDGED and min(wrong, judged - wrong) >= FEWEST_OF_EACH


def examples_in(
    lines: Iterable[Line], opinion_on: Callable[[Line], float | None] = lambda _: None
) -> list[Example]:
    """The latest judged calls."""

    def example(line: Line) -> Example:
        person = line.on_behalf_of.lower() or f"run:{line.run}"
        return Example(
            line.id, person, line.tool, signals_of(line), line.was_wrong, opinion_on(line)
        )

    return list(deque((example(line) for line in lines if line.was_judged), maxlen=MOST_JUDGED))


def train(examples: Sequence[Example]) -> RiskModel:
    wrong = sum(example.wrong for example in examples)
    if not is_enough(len(examples), wrong):
        raise TooLittleHistory(len(examples), wrong)
    return fit(examples)


def fit(examples: Sequence[Example]) -> RiskModel:
    """Needs both a wrong call and a right one."""
    scales = _scales(examples)
    rows = [{f"tool:{e.tool}": 1.0, **dict(scaled(e.signals, scales))} for e in examples]
    intercept, weights = _regression(rows, examples)
    judged = Counter(example.tool for example in examples)
    wrong = Counter(example.tool for example in examples if example.wrong)
    tools = {
        tool: ToolModel(judged=count, wrong=wrong[tool], offset=weights.pop(f"tool:{tool}"))
        for tool, count in judged.items()
    }
    model = RiskModel(intercept=intercept, weights=weights, scales=scales, tools=tools)
    return model.model_copy(update={"blend": _blend(model, examples)})


def _blend(model: RiskModel, examples: Sequence[Example]) -> Blend | None:
    read = [example for example in examples if example.opinion is not None]
    if not is_enough(len(read), sum(example.wrong for example in read)):
        return None
    rows = [
        {"risk": log_odds(model.risk(e.tool, e.signals)), "opinion": log_odds(e.opinion or 0)}
        for e in read
    ]
    intercept, weights = _regression(rows, read)
    return Blend(intercept=intercept, **weights)


def _regression(rows: list[Signals], examples: Sequence[Example]) -> tuple[float, dict[str, float]]:
    # Imported here: they take seconds to load, and scoring does without them.
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    columns, wrong = DictVectorizer(), [example.wrong for example in examples]
    with threadpool_limits(1):  # threads would add up in varying order
        fitted = LogisticRegression(max_iter=1_000).fit(columns.fit_transform(rows), wrong)
    weights = zip(columns.feature_names_, fitted.coef_[0].tolist(), strict=True)
    return round(float(fitted.intercept_[0]), 6), {name: round(w, 6) for name, w in weights}


def _scales(examples: Sequence[Example]) -> dict[str, Scale]:
    scales = {}
    for name in sorted({name for e in examples for name in e.signals if ":" not in name}):
        seen = [example.signals[name] for example in examples if name in example.signals]
        if spread := round(pstdev(seen), 6):
            scales[name] = Scale(mean=round(fmean(seen), 6), spread=spread)
    return scales
