"""Read JSON from outside, refusing what could not be stored or shown faithfully."""

import json
import math
from typing import Any

MAX_DEPTH = 64


def parse_json(source: str | bytes) -> Any:
    """Raises ValueError with a message fit to show."""
    try:
        value = json.loads(
            source, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_unique_keys
        )
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from None
    except UnicodeDecodeError:
        raise ValueError("Not valid JSON: the text is not UTF-8.") from None
    except RecursionError:
        raise _too_deep() from None
    _check_depth(value)
    return value


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError(f"{literal[:20]} is not a finite number.")
    return number


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key {key!r} appears twice in one object.")
        found[key] = value
    return found


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"JSON may be nested at most {MAX_DEPTH} levels deep.")
