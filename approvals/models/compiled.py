"""For the queries that every run makes, which take longer to compile and to plan than to run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from secrets import randbits
from typing import Any, ParamSpec, TypeVar
from uuid import UUID, uuid4

from django.db import connection
from django.db.models import QuerySet
from django.db.transaction import TransactionManagementError

P = ParamSpec("P")
Row = TypeVar("Row")


@contextmanager
def prepared_statements() -> Iterator[None]:
    """Have PostgreSQL keep the plans of the statements made here. Also a decorator.

    Not a setting for the whole site: a report's best plan depends on its values, and a prepared
    statement takes at most 65,535 of them.
    """
    if connection.vendor != "postgresql":
        yield
        return
    from django.db.backends.postgresql.base import ServerBindingCursor

    if connection.connection is None:
        connection.ensure_connection()
    postgres = connection.connection
    usual = postgres.cursor_factory, postgres.prepare_threshold
    postgres.cursor_factory, postgres.prepare_threshold = ServerBindingCursor, 1
    try:
        yield
    finally:
        postgres.cursor_factory, postgres.prepare_threshold = usual


def compiled_once(build: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Keep the SQL that Django makes of a query. Each call still reads the database.

    The arguments are ids or text, given by position and compared as they are. The rows are
    those of one model, with no `select_related`, or the tuples of a `values_list`.
    """
    statement_for = cache(lambda types: _Statement(build, types))

    @wraps(build)
    def read(*args: P.args, **_: P.kwargs) -> list[Row]:
        return statement_for(tuple(map(type, args))).read(args)

    return read


class _Statement:
    def __init__(self, build: Callable[..., QuerySet[Any, Any]], types: Sequence[type]) -> None:
        stand_ins = [randbits(63) if kind is int else uuid4().hex for kind in types]
        rows = build(*stand_ins)
        self.model, self.query = rows.model, rows.query
        self.compiler = rows.query.get_compiler(rows.db)
        self.sql, values = self.compiler.as_sql()
        self.values = [_plain(value) for value in values]
        self.slots = {at: stand_ins.index(v) for at, v in enumerate(self.values) if v in stand_ins}
        if len(set(self.slots.values())) != len(types):
            raise TypeError(f"{build.__name__} does not compare its arguments as they are.")
        columns: list[Any] = [column for column, _, _ in self.compiler.select]
        self.converters = self.compiler.get_converters(columns)
        self.fields = [c.target.attname for c in columns] if rows.query.default_cols else None

    def read(self, args: Sequence[Any]) -> list[Any]:
        if self.query.select_for_update and not connection.in_atomic_block:
            raise TransactionManagementError("A row can be locked only in a transaction.")
        values = self.values.copy()
        for at, argument in self.slots.items():
            values[at] = _plain(args[argument])
        with prepared_statements(), connection.cursor() as cursor:
            cursor.execute(self.sql, values)
            rows = self.compiler.apply_converters(cursor.fetchall(), self.converters)
        if self.fields is None:
            return [tuple(row) for row in rows]
        return [self.model.from_db(connection.alias, self.fields, row) for row in rows]


def _plain(value: Any) -> Any:
    return value.hex if isinstance(value, UUID) else value  # both databases take this form
