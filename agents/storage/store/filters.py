"""Which items and namespaces a search asks for."""

import operator
from collections.abc import Mapping
from typing import Any

from langgraph.store.base import MatchCondition

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def matches(value: Any, filter: Mapping[str, Any]) -> bool:
    """As InMemoryStore filters, but an item that lacks a field is passed over without an error."""
    return all(
        _holds(value, name, wanted) if name.startswith("$") else _fits(_field(value, name), wanted)
        for name, wanted in filter.items()
    )


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    path = condition.path
    start = 0 if condition.match_type == "prefix" else len(namespace) - len(path)
    return len(namespace) >= len(path) and all(
        wanted in ("*", label) for wanted, label in zip(path, namespace[start:], strict=False)
    )


def _field(value: Any, name: str) -> Any:
    """`address.city` reaches inside, as in LangGraph's SQLite store."""
    if not isinstance(value, Mapping):
        return None
    outer, _, inner = name.partition(".")
    return value.get(name) if name in value or not inner else _field(value.get(outer), inner)


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, Mapping):
        return matches(value, wanted)
    if isinstance(wanted, list | tuple) and isinstance(value, list | tuple):
        return len(value) == len(wanted) and all(map(_fits, value, wanted))
    return bool(value == wanted)


def _holds(value: Any, comparison: str, wanted: Any) -> bool:
    if comparison in ("$eq", "$ne"):
        return bool(value == wanted) == (comparison == "$eq")
    if comparison not in _ORDERS:
        raise ValueError(f"A filter has no {comparison}. Use $eq, $ne, {', '.join(_ORDERS)}.")
    try:
        return bool(_ORDERS[comparison](float(value), float(wanted)))
    except (TypeError, ValueError):  # not numbers, but perhaps dates or text
        is_alike = value is not None and type(value) is type(wanted)
        return is_alike and bool(_ORDERS[comparison](value, wanted))
