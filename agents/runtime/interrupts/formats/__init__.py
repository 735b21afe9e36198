"""One module for each way of asking that a graph's `interrupt()` may use.

A module is a format if it has `read` and `reply` (see `base.Format`). Files here are found by
themselves, and `question` takes whatever none of the others recognises.
"""

import importlib
import pkgutil
from functools import cache
from typing import Any, cast

from agents.runtime.interrupts.formats import question
from agents.runtime.interrupts.formats.base import Format, Item


def read_interrupt(value: Any, schema: Any) -> tuple[Format, list[Item]]:
    for format in _formats():
        try:
            if items := format.read(value, schema):
                return format, items
        except (KeyError, TypeError, AttributeError):
            continue  # it only resembles this format
    return question, question.read(value, schema)


@cache
def _formats() -> list[Format]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return [cast(Format, m) for m in modules if hasattr(m, "read") and m is not question]
