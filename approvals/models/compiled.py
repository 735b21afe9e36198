"""For the few queries that every step makes: Django takes longer to compile one than to run it."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID, uuid4

from django.db import connection
from django.db.models import Model, QuerySet
from django.db.transaction import TransactionManagementError

P = ParamSpec("P")
Row = TypeVar("Row", bound=Model)


def compiled_once(build: Callable[P, QuerySet[Row]]) -> Callable[P, list[Row]]:
    """Only the SQL is kept: each call reads the database.

    The arguments must be ids or text, compared as they are. There is no `select_related`.
    """

    @cache
    def compile_for(arguments: int) -> tuple[QuerySet[Row], str, list[Any], dict[int, int]]:
        stand_ins: Any = [uuid4().hex for _ in range(arguments)]
        rows = build(*stand_ins)  # type: ignore[call-arg]
        sql, values = rows.query.sql_with_params()
        plain = [_plain(value) for value in values]
        slots = {at: stand_ins.index(value) for at, value in enumerate(plain) if value in stand_ins}
        if len(set(slots.values())) != arguments:
            raise TypeError(f"{build.__name__} does not compare its arguments as they are.")
        return rows, sql, plain, slots

    @wraps(build)
    def read(*args: P.args, **_: P.kwargs) -> list[Row]:
        rows, sql, fixed, slots = compile_for(len(args))
        if rows.query.select_for_update and not connection.in_atomic_block:
            raise TransactionManagementError(f"{build.__name__} needs a transaction to lock in.")
        values = [_plain(args[slots[at]]) if at in slots else v for at, v in enumerate(fixed)]
        return list(rows.raw(sql, values))

    return read


def _plain(value: Any) -> Any:
    return value.hex if isinstance(value, UUID) else value  # both databases take this form
