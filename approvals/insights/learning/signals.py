"""Describe a call in numbers, from what its run had shown before the call was made.

Argument values are compared with the run's own past, and may give a cost. None is a signal itself.
"""

import math
import re
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from itertools import islice
from typing import Any

from approvals.insights.backtest.history import Line
from approvals.policy.facts import resolve_facts
from approvals.values.changes import leaves
from approvals.values.strict_json import parse_json
from approvals.values.text import as_text

# A name with a colon is a category that applies. Any other is a measure, left out where it is 0.
Signals = dict[str, float]

CALLS_REMEMBERED = 30
MESSAGES_REMEMBERED = 40
RUNS_AT_ONCE = 2_000
LONGEST_TEXT = 10_000
MOST_VALUES = 100
MOST_WORDS = 200

# Where an argument's value can be found, from the least checked to the most.
SOURCES = ("nowhere", "conversation", "results", "record")

_ERROR = re.compile(r"\W{0,3}(error|exception|traceback|failed)\b")
_STATE = re.compile(r"[a-z][a-z_ ]{1,19}")
_WORD = re.compile(r"\b[^\W\d_]{3,20}\b")
_TOKEN = re.compile(r"[#\w-]+")
_REFUSAL = re.compile(r"unfortunately|cannot|can.t|unable|not (possible|allowed|eligible|able)")


@dataclass(frozen=True, slots=True)
class _Past:
    tool: str
    values: frozenset[str]
    result: str
    states: tuple[str, ...]
    failed: bool


class RunSoFar:
    """The recent part of one run."""

    def __init__(self) -> None:
        self.calls: deque[_Past] = deque(maxlen=CALLS_REMEMBERED)
        self.said: deque[tuple[str, str]] = deque(maxlen=MESSAGES_REMEMBERED)

    def hear(self, line: Line) -> None:
        for message in line.conversation:
            if message.role in ("user", "assistant") and message.text:
                self.said.append((message.role, _normal(message.text)))

    def remember(self, line: Line) -> None:
        result = "" if line.result is None else _normal(line.result)
        values, failed = frozenset(_values(line.args)), bool(_ERROR.match(result))
        self.calls.append(_Past(line.tool, values, result, _states(line.result), failed))

    def signals(self, line: Line) -> Signals:
        values = _values(line.args)
        found: Signals = {
            f"agent:{line.agent}": 1,
            f"model:{line.model}": bool(line.model),
            "values": len(values),
            "twice": any(n > 1 for text, n in Counter(values).items() if _is_identifier(text)),
            "failures": sum(past.failed for past in self.calls),
            "last_failed": bool(self.calls) and self.calls[-1].failed,
            "repeat": any((p.tool, p.values) == (line.tool, frozenset(values)) for p in self.calls),
            **_stakes(line),
            **self._grounding(line.args, set(values)),
            "unchosen": self._left_others_unread(set(filter(_is_identifier, values))),
            **self._talk(set(values)),
        }
        return {name: round(float(value), 4) for name, value in found.items() if value}

    def _grounding(self, args: dict[str, Any], values: set[str]) -> Signals:
        """Check the call against what the agent had fetched."""
        identifiers = set(filter(_is_identifier, values))
        fetched = [past for past in self.calls if past.result and not past.failed]
        # The record it acts on: of those fetched by one of its identifiers, the closest match.
        record = max(
            (past for past in reversed(fetched) if past.values & identifiers),
            key=lambda past: sum(value in past.result for value in values),
            default=None,
        )
        places = {
            "record": record.result if record else "",
            "results": "\n".join(past.result for past in fetched),
            "conversation": "\n".join(text for _, text in self.said),
        }
        sources = {
            value: next((name for name, text in places.items() if value in text), "nowhere")
            for value in values
        }
        found: Signals = {"unfetched": any(sources[i] in SOURCES[:2] for i in identifiers)}
        for name, argument in islice(args.items(), MOST_VALUES):
            if theirs := [sources[value] for value in _values(argument) if value in sources]:
                found[f"source:{name[:40]}={min(theirs, key=SOURCES.index)}"] = 1
        return found | {f"record:{state}": 1 for state in (record.states if record else ())}

    def _left_others_unread(self, identifiers: set[str]) -> bool:
        """Whether the agent picked a record that the person never named, and skipped its like."""
        looked_up = {value for past in self.calls for value in past.values}
        targets = identifiers & looked_up
        if any(target in text for target in targets for role, text in self.said if role == "user"):
            return False
        return any(
            len(other) == len(target) and _is_identifier(other) and other not in looked_up
            for target in targets
            for past in self.calls
            if target in past.result
            for other in _TOKEN.findall(past.result)
        )

    def _talk(self, values: set[str]) -> Signals:
        user = [text for role, text in self.said if role == "user"]
        agent = [text for role, text in self.said if role == "assistant"]
        if not user:
            return {}
        lately = "\n".join([*agent[-2:], *user[-2:]])
        return {
            "turns": math.log2(1 + len(user)),
            "undiscussed": sum(value not in lately for value in values) / (len(values) or 1),
            "refusals": sum(bool(_REFUSAL.search(text)) for text in agent),
            **_wording(agent[-1] if agent else ""),
        }


class Runs:
    """Follows the runs of a history, which may be interleaved."""

    def __init__(self) -> None:
        self._runs: OrderedDict[str, RunSoFar] = OrderedDict()

    def follow(self, line: Line, *, describe: bool = True) -> Signals:
        """Give every line, in order. A line's result counts only towards later ones."""
        run = self._runs.setdefault(line.run, RunSoFar())
        self._runs.move_to_end(line.run)
        if len(self._runs) > RUNS_AT_ONCE:
            self._runs.popitem(last=False)
        run.hear(line)
        signals = run.signals(line) if describe else {}
        run.remember(line)
        return signals


def _stakes(line: Line) -> Signals:
    if line.facts is None:
        return {}
    facts, _ = resolve_facts(line.facts, line.call(None), limited_up_to=0)
    return {"cost": math.log10(1 + (facts.amount or 0)), "doubt": float(1 - facts.confidence)}


def _wording(message: str) -> Signals:
    """Scaled so that a long message weighs no more than a short one."""
    words = list(dict.fromkeys(_WORD.findall(message)))[:MOST_WORDS]
    return {f"word:{word}": len(words) ** -0.5 for word in words}


def _normal(value: Any) -> str:
    return as_text(value)[:LONGEST_TEXT].lower()


def _values(argument: Any) -> list[str]:
    first = (leaf for _, leaf in islice(leaves(argument), MOST_VALUES))
    return [_normal(leaf).removesuffix(".0")[:200] for leaf in first if leaf not in (None, "")]


def _is_identifier(value: str) -> bool:
    return len(value) > 4 and any(character.isdigit() for character in value)


def _states(result: Any) -> tuple[str, ...]:
    """A record's fields that read as a category, such as status=pending."""
    if isinstance(result, str) and result.startswith("{") and len(result) <= LONGEST_TEXT:
        try:
            result = parse_json(result)
        except ValueError:
            return ()
    fields = islice(result.items(), MOST_VALUES) if isinstance(result, dict) else ()
    return tuple(f"{k[:40]}={v}" for k, v in fields if isinstance(v, str) and _STATE.fullmatch(v))
