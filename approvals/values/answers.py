"""The answers that a graph's question is known to read as they are meant."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from approvals.values.changes import same

# Each yes with the no that goes with it. Words such as "cancel" and "skip" are not here: in
# `== "cancel"`, cancelling may be the very action that is asked about.
OPPOSITES = (
    ("approve", "reject"),
    ("approved", "rejected"),
    ("yes", "no"),
    ("y", "n"),
    ("true", "false"),
    ("accept", "decline"),
    ("accepted", "declined"),
    ("allow", "deny"),
    ("allowed", "denied"),
    ("confirm", "reject"),
    ("confirmed", "rejected"),
    ("ok", "no"),
    ("okay", "no"),
    ("proceed", "no"),
    ("continue", "no"),
    ("lgtm", "no"),
    ("sure", "no"),
    ("yeah", "nah"),
    ("yep", "nope"),
)
_MEANINGS = {yes: True for yes, _ in OPPOSITES} | {no: False for _, no in OPPOSITES}
# What a person who types a refusal may write.
_NO = (
    "no+|n|nope|nah|not|never|false|negative|none|null|reject(ed)?|declined?|deny|denied|refused?"
    "|(dis|un)approved?|cancel(l?ed)?|stop|abort|skip|wait|hold|don ?t|nein|non"
)
_FILLER = "please|thanks?|you|do|it|this|that|i|is|now|yet|way|on|off|approved?|ok|okay|proceed"
_HAS_NO = re.compile(rf"\b({_NO})\b")
_NO_OR_FILLER = re.compile(f"{_NO}|{_FILLER}")
MAY_BE_A_YES = "That may be meant as a no, and this agent may take any text for a yes."
CONVERSIONS: dict[str, Any] = {
    "str": str,
    "lower": str.lower,
    "upper": str.upper,
    "casefold": str.casefold,
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
}


@dataclass(frozen=True)
class ExpectedAnswer:
    # Each label with the value that it sends, the affirmative first.
    buttons: dict[str, Any]
    takes_text: bool = False
    # The key that the code reads. The fields below then describe the value under it.
    key: str | None = None
    # Values that the code reads as a button's, and those of them that are known to be a no.
    accepted: list[Any] = field(default_factory=list)
    refusals: list[Any] = field(default_factory=list)
    # Applied before the code compares, as in `answer.strip().lower()`.
    conversions: list[str] = field(default_factory=list)
    tests_truth: bool = False
    needs_string: bool = False
    # Whether all text takes the yes button's branch. Otherwise it is content, and may well hold a
    # no: "No, make it shorter".
    text_is_yes: bool = False

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ExpectedAnswer":
        return cls(**{**stored, "buttons": dict(stored["buttons"])})

    def to_json(self) -> dict[str, Any]:
        # Buttons are pairs, so that their order survives any store.
        return vars(self) | {"buttons": [list(pair) for pair in self.buttons.items()]}

    def problem_with(self, answer: Any) -> str | None:
        """Why the graph would misread the answer. It never quotes it, as it may be secret."""
        if not self._has_key(answer):
            return f'The agent reads an object with the key "{self.key}". {self._choose()}'
        value = self._value(answer)
        if self._is_among(value, self.accepted):
            return None
        if not self.takes_text:
            return f"The agent's code does not expect that answer. {self._choose()}"
        if self.needs_string and not isinstance(value, str):
            return f"The agent's code needs text. {self._choose()} Or write your answer."
        return self._truth_problem(value) if self.tests_truth else self._comparison_problem(value)

    def is_refusal(self, answer: Any) -> bool:
        if not self.refusals or self.problem_with(answer):
            return False
        value = self._value(answer)
        return not value if self.tests_truth else self._is_among(value, self.refusals)

    def as_meant(self, options: dict[str, Any]) -> dict[str, Any] | None:
        """What to send for each of the graph's own options, so that its code reads it rightly.

        None if it would take one for a yes that may not be, as "Keep" beside `if interrupt(...)`.
        """
        if self.key is not None:
            return None if all(map(self.problem_with, options.values())) else options
        if not (self.tests_truth and self.refusals):
            return {name: self._spelt_as_compared(value) for name, value in options.items()}
        sent = {name: _is_yes(name, value) for name, value in options.items()}
        if set(sent.values()) != {True, False}:
            return None
        return {
            name: value if bool(value) == sent[name] else sent[name]
            for name, value in options.items()
        }

    def _spelt_as_compared(self, option: Any) -> Any:
        if self.tests_truth or not self.problem_with(option):
            return option
        sent = self.buttons.values()
        meant = (v for v in sent if _alike(option, v) or (is_a_no(option) and self.is_refusal(v)))
        return next(meant, option)

    def _truth_problem(self, value: Any) -> str | None:
        if not converted(value, self.conversions):
            return None
        is_blank = isinstance(value, str) and not value.strip()
        if is_blank or _says_no(value, anywhere=self.text_is_yes):
            no = list(self.buttons)[-1:]
            return f"The agent's code would read that as a yes. {self._choose(no)}"
        return None

    def _comparison_problem(self, value: Any) -> str | None:
        """Text that is meant as one of the buttons would take the branch for other text."""
        if _says_no(value, anywhere=self.text_is_yes):
            meant = [name for name, sent in self.buttons.items() if self.is_refusal(sent)]
        else:
            meant = [
                name for name, sent in self.buttons.items() if _alike(value, self._value(sent))
            ]
        if meant:
            return f"The agent's code would not recognise that answer. {self._choose(meant)}"
        return None

    def _has_key(self, answer: Any) -> bool:
        return self.key is None or (isinstance(answer, dict) and self.key in answer)

    def _value(self, answer: Any) -> Any:
        return answer if self.key is None else answer[self.key]

    def _is_among(self, value: Any, values: list[Any]) -> bool:
        try:
            value = converted(value, self.conversions)
        except TypeError:
            return False
        return any(same(value, each) for each in values)

    def _choose(self, labels: Iterable[str] = ()) -> str:
        *others, last = (
            f"“{name}” ({json.dumps(self.buttons[name], ensure_ascii=False)})"
            for name in labels or self.buttons
        )
        return f"Choose {', '.join(others)} or {last}." if others else f"Choose {last}."


def converted(value: Any, conversions: Iterable[str]) -> Any:
    """Raises TypeError where the graph's own code would fail."""
    for name in conversions:
        value = CONVERSIONS[name](value)
    return value


def meaning_of(value: Any) -> bool | None:
    """True for a plain yes, False for a plain no, and None for anything else."""
    if isinstance(value, bool):
        return value
    return _MEANINGS.get(value.lower()) if isinstance(value, str) else None


def is_a_no(value: Any) -> bool:
    """Whether it is only a refusal, which "No, make it shorter" is not."""
    return isinstance(value, str | bool) and _says_no(value, anywhere=False)


def may_be_a_no(value: Any) -> bool:
    return isinstance(value, str) and _says_no(value, anywhere=True)


def _is_yes(label: str, value: Any) -> bool | None:
    """By its first word, since "Yes, cancel it" is one."""
    if not isinstance(value, str) or not value:
        return bool(value)
    words = (_words(text).partition(" ")[0] for text in (value, label))
    return next((meant for word in words if (meant := meaning_of(word)) is not None), None)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _says_no(value: Any, *, anywhere: bool) -> bool:
    if isinstance(value, dict):
        return any(
            _says_no(item, anywhere=anywhere) or (item is True and _says_no(key, anywhere=False))
            for key, item in value.items()
        )
    if isinstance(value, list):
        return any(_says_no(item, anywhere=anywhere) for item in value)
    if not isinstance(value, str):
        return value is False
    words = _words(value)
    if not _HAS_NO.search(words):
        return value.strip() in ("0", "👎", "❌")
    return anywhere or all(map(_NO_OR_FILLER.fullmatch, words.replace("don t", "dont").split()))


def _alike(typed: Any, sent: Any) -> bool:
    if isinstance(typed, dict):
        return meaning_of(sent) is True and typed.get("approved") is True
    words = _words(str(typed))
    is_yes = meaning_of(words) is True and meaning_of(sent) is True
    return is_yes or (bool(words) and words == _words(str(sent)))
