"""Turn values into words."""

import json
import re
from datetime import timedelta
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b\u200c\u200e\u200f\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0e"
    "\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    "|\r(?!\n)"
    # These two are part of many emoji, and hide nothing there.
    "|(?<![\u2190-\u2bff\U0001f000-\U0001faff])\ufe0f"
    "|(?<![\u2190-\u2bff\U0001f000-\U0001faff\ufe0f])\u200d"
)


def storable(text: str) -> str:
    """Spell out NUL and lone surrogates, which a text column refuses."""
    return _UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_text(value: Any, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def one_line(value: Any, limit: int) -> str:
    words = as_text(value).split(maxsplit=limit)
    line = storable(" ".join(words)[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def label(name: str) -> str:
    """`issue_refund` becomes `Issue refund`."""
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def period(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    for unit, size in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds % size == 0:
            return counted(seconds // size, unit)
    return counted(seconds, "second")


def spell_out(text: str, template: str = "⟨{}⟩") -> str:
    """Replace each invisible character with its code, such as U+202E."""
    return _INVISIBLE.sub(lambda match: template.format(f"U+{ord(match[0]):04X}"), text)
