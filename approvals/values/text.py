"""Turn values into words."""

import json
import re
from datetime import timedelta
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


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
