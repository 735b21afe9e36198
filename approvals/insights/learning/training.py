"""Fit a model to judged calls. The same calls always give the same model."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from approvals.insights.backtest.history import Line
from approvals.insights.learning.model import RiskModel, Scale, ToolModel, scaled
from approvals.insights.learning.signals import Runs, Signals

FEWEST_JUDGED = 50
FEWEST_OF_EACH = 10
MOST_JUDGED = 20_000
# A category seen for fewer people than this would be a memory of those people.
FEWEST_PEOPLE = {"record": 3, "source": 3, "word": 8}
# What these mean depends wholly on the tool, so each tool has its own weights for them.
PER_TOOL = ("record:", "source:")
# How freely each kind of weight may grow, beside that of a tool, an agent or a model.
FREEDOM = {"measure": 0.4, "source": 0.5, "word": 1.4}

_Column = tuple[str | None, str]  # a tool, or None for all; and a signal, or "" for its offset


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    person: str
    tool: str
    signals: Signals
    wrong: bool


class TooLittleHistory(ValueError):
    def __init__(self, judged: int, wrong: int) -> None:
        super().__init__(
            f"Learning needs {FEWEST_JUDGED} judged actions, of which {FEWEST_OF_EACH} were "
            f"rejected and {FEWEST_OF_EACH} approved. So far {judged} are judged: "
            f"{wrong} rejected, {judged - wrong} approved."
        )


def is_enough(judged: int, wrong: int) -> bool:
    return judged >= FEWEST_JUDGED and min(wrong, judged - wrong) >= FEWEST_OF_EACH


def examples_in(lines: Iterable[Line]) -> list[Example]:
    """The latest judged calls."""
    runs = Runs()
    examples: deque[Example] = deque(maxlen=MOST_JUDGED)
    for line in lines:
        signals = runs.follow(line, describe=line.was_judged)
        if line.was_judged:
            person = line.on_behalf_of.lower() or f"run:{line.run}"
            examples.append(Example(line.id, person, line.tool, signals, line.was_wrong))
    return list(examples)


def train(examples: Sequence[Example]) -> RiskModel:
    wrong = sum(example.wrong for example in examples)
    if not is_enough(len(examples), wrong):
        raise TooLittleHistory(len(examples), wrong)
    return fit(examples)


def fit(examples: Sequence[Example]) -> RiskModel:
    """Needs both a wrong call and a right one."""
    # Imported here: they take seconds to load, and scoring does without them.
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    scales, rare = _scales(examples), _rare(examples)
    rows = (_row(example, scales) for example in examples)
    columns = DictVectorizer(sort=False)
    table = columns.fit_transform({c: v for c, v in row.items() if c not in rare} for row in rows)
    with threadpool_limits(1):  # threads would add up in varying order
        fitted = LogisticRegression(max_iter=1_000).fit(
            table, [example.wrong for example in examples], sample_weight=_weights(examples)
        )

    judged = Counter(example.tool for example in examples)
    wrong = Counter(example.tool for example in examples if example.wrong)
    tools = {tool: ToolModel(judged=count, wrong=wrong[tool]) for tool, count in judged.items()}
    shared = {}
    for (tool, name), weight in zip(columns.feature_names_, fitted.coef_[0].tolist(), strict=True):
        if tool is None:
            shared[name] = round(weight * _freedom(name), 6)
        elif name:
            tools[tool].weights[name] = round(weight * _freedom(name), 6)
        else:
            tools[tool].offset = round(weight, 6)
    intercept = round(float(fitted.intercept_[0]), 6)
    return RiskModel(intercept=intercept, weights=shared, scales=scales, tools=tools)


def _row(example: Example, scales: dict[str, Scale]) -> dict[_Column, float]:
    return {(example.tool, ""): 1} | {
        _column(example, name): value * _freedom(name)
        for name, value in scaled(example.signals, scales)
    }


def _column(example: Example, name: str) -> _Column:
    return example.tool if name.startswith(PER_TOOL) else None, name


def _freedom(name: str) -> float:
    kind, is_category, _ = name.partition(":")
    return FREEDOM.get(kind if is_category or not name else "measure", 1)


def _weights(examples: Sequence[Example]) -> list[float]:
    """So that one busy person's habits do not become everyone's."""
    calls = Counter(example.person for example in examples)
    weights = [calls[example.person] ** -0.5 for example in examples]
    mean = fmean(weights)
    return [weight / mean for weight in weights]


def _scales(examples: Sequence[Example]) -> dict[str, Scale]:
    scales = {}
    for name in sorted({name for e in examples for name in e.signals if ":" not in name}):
        seen = [example.signals.get(name, 0.0) for example in examples]
        if spread := round(pstdev(seen), 6):
            scales[name] = Scale(mean=round(fmean(seen), 6), spread=spread)
    return scales


def _rare(examples: Sequence[Example]) -> set[_Column]:
    people = defaultdict(set)
    for example in examples:
        for name in example.signals:
            people[_column(example, name)].add(example.person)
    return {
        (tool, name)
        for (tool, name), seen in people.items()
        if len(seen) < FEWEST_PEOPLE.get(name.partition(":")[0], 0)
    }
