"""Find known secrets and card numbers in text, in time that is linear in the text.

A secret is found however a program quotes it, and with spaces or dashes put in. So both the text
and the secrets are searched with their spaces and dashes squeezed out.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, quote_plus

import ahocorasick

# A shorter secret is hidden only under its own name: "12" would blank half of any page.
SHORTEST = 4
# A shorter one with a gap in it must stand alone, or "test" would be found in "late start".
_SHORTEST_WITH_GAPS = 8
# The automaton takes dozens of bytes a character. Longer secrets are few, and `str.find` is linear.
_LONGEST_IN_AUTOMATON = 256
_LONGEST_IN_ADDRESS = 16_384

_NEVER_QUOTED = re.compile(r"[\w.-]*", re.ASCII)
_GAPS = " \t\r\n-\u00a0\u2009\u2010\u2011\u2012\u2013\u2014\u202f"
_WITHOUT_GAPS = dict.fromkeys(map(ord, _GAPS))
_ANY_GAP = re.compile(f"[{re.escape(_GAPS)}]*")
_SHORT_GAP = f"[{re.escape(_GAPS)}]{{1,3}}"
# In one piece or in the usual groups, and not as part of an id or a decimal.
_LIKE_A_CARD = re.compile(
    r"[2-6](?:(?<![\w].)(?<!\d\..)|(?<=\\[nt].))\d{3}"
    rf"(?:\d{{10,15}}|(?:{_SHORT_GAP}\d{{4}}){{3}}|[ -]\d{{6}}[ -]\d{{4,5}})(?!\w)",
    re.ASCII,
)
_START_OF_A_CARD = re.compile(
    r"[2-6](?:(?<!\w.)|(?<=\\[nt].))(?:\d{0,18}|\d{3}"
    rf"(?:(?:{_SHORT_GAP}\d{{4}}){{0,2}}{_SHORT_GAP}\d{{0,4}}|[ -]\d{{0,6}}(?:[ -]\d{{0,5}})?))\Z",
    re.ASCII,
)
_LONGEST_CARD = 25
_OF_A_BRAND = re.compile(r"(4\d|5[1-5]|2[2-7]|35|6[0245])(\d{14}|\d{17})|3[47]\d{13}|3[068]\d{12}")


class Found(NamedTuple):
    start: int
    end: int
    is_card: bool


def squeezed(text: str) -> str:
    return text.translate(_WITHOUT_GAPS)


def cards_in(text: str) -> Iterator[str]:
    at = 0
    while found := _LIKE_A_CARD.search(text, at):
        at = found.start() + 4  # "ORD-5008 4111 1111 1111 1111" has a second candidate inside
        if _OF_A_BRAND.fullmatch(digits := squeezed(found[0])):
            doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
            if (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0:  # Luhn's check
                yield found[0]


class Search:
    def __init__(self, secrets: Iterable[str], cards: Iterable[str] = ()) -> None:
        self._secrets, self._cards = list(secrets), set(map(squeezed, cards))
        self._needles = set(self._cards)
        for secret in self._secrets:
            if len(secret) <= _LONGEST_IN_ADDRESS and len(squeezed(secret)) >= SHORTEST:
                self._needles |= _spellings(secret)

    def find(self, text: str) -> Iterator[Found]:
        """In order. Secrets that overlap are found as one."""
        if len(text) < SHORTEST or not (self._secrets or self._cards):
            return
        at = passed = 0  # the same place in the text, and in its squeezed form
        for start, end in _joined(self._in_squeezed(short := squeezed(text))):
            first = _advance(text, at, start - passed + 1) - 1
            at, passed = _advance(text, first, end - start), end
            has_gap = at - first > end - start
            is_in_a_word = text[first - 1 : first].isalnum() or text[at : at + 1].isalnum()
            if not (has_gap and is_in_a_word and end - start < _SHORTEST_WITH_GAPS):
                yield Found(first, at, short[start:end] in self._cards)

    def unfinished_from(self, text: str) -> int:
        """Where the text's end may be the beginning of a secret or a card, or else its length."""
        card = _START_OF_A_CARD.search(text, max(0, len(text) - _LONGEST_CARD))
        found, short, needles = card.start() if card else len(text), squeezed(text), self._sorted
        for at in range(max(0, len(short) - max(map(len, needles), default=0)), len(short)):
            # Its first characters are enough to go by, and keep this linear.
            first = short[at : at + _LONGEST_IN_AUTOMATON]
            nearest = bisect_left(needles, first)
            if nearest < len(needles) and needles[nearest].startswith(first):
                return min(found, _advance(text, 0, at + 1) - 1)
        return found

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._needles | self._long_needles)

    def _in_squeezed(self, text: str) -> Iterator[tuple[int, int]]:
        if len(self._automaton):
            yield from ((last + 1 - size, last + 1) for last, size in self._automaton.iter(text))
        for needle in self._long_needles if len(text) > _LONGEST_IN_AUTOMATON else ():
            end = 0
            while (start := text.find(needle, end)) >= 0:
                yield start, (end := start + len(needle))

    @cached_property
    def _automaton(self) -> ahocorasick.Automaton:
        automaton = ahocorasick.Automaton(ahocorasick.STORE_LENGTH)
        for needle in self._needles:
            if len(needle) <= _LONGEST_IN_AUTOMATON:
                automaton.add_word(needle)
        automaton.make_automaton()
        return automaton

    @cached_property
    def _long_needles(self) -> set[str]:
        huge = (_spellings(secret) for secret in self._secrets if len(secret) > _LONGEST_IN_ADDRESS)
        return {n for n in self._needles.union(*huge) if len(n) > _LONGEST_IN_AUTOMATON}


def _spellings(secret: str) -> set[str]:
    """Quoted up to twice, as when an error message quotes JSON."""
    return {squeezed(twice) for once in _quoted(secret) for twice in _quoted(once)}


def _quoted(text: str) -> set[str]:
    if _NEVER_QUOTED.fullmatch(text):
        return {text}
    forms = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    found = {text, *(form[1:-1] for form in forms)}
    if len(text) <= _LONGEST_IN_ADDRESS:
        raw = text.encode(errors="replace")
        found |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return found


def _joined(spans: Iterable[tuple[int, int]]) -> list[list[int]]:
    joined: list[list[int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1][1] = max(end, joined[-1][1])
        else:
            joined.append([start, end])
    return joined


def _advance(text: str, at: int, count: int) -> int:
    """The index after `count` more characters that are not gaps."""
    while count and (gap := _ANY_GAP.match(text, at)):
        at = gap.end() + count
        count -= len(squeezed(text[gap.end() : at]))
    return at
