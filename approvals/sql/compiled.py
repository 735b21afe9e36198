"""Queries that are compiled once by Django, and planned once by PostgreSQL."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, wraps
from secrets import randbits
from typing import Any, ParamSpec, TypeVar
from uuid import UUID, uuid4

from django.db import connections
from django.db.models import QuerySet
from django.db.models.query import ModelIterable, get_related_populators
from django.db.transaction import TransactionManagementError

from approvals.values.context_variables import set_to

P = ParamSpec("P")
Row = TypeVar("Row")

_preparing = ContextVar("preparing", default=False)
is_preparing = _preparing.get


def prepared_statements() -> AbstractContextManager[None]:
    """Have PostgreSQL keep the plans of the statements made here.

    Not a setting for the whole site: a report's best plan depends on its values, and a prepared
    statement takes at most 65,535 of them.
    """
    return set_to(_preparing, True)


def compiled_once(build: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Keep the SQL that Django makes of a query. Each call still reads the database.

    The arguments are ids or text, given by position and compared as they are. The rows are
    a model's, or the tuples of a `values_list`.
    """
    statement_for = cache(lambda types: _Statement(build, types))

    @wraps(build)
    def read(*args: P.args, **_: P.kwargs) -> list[Row]:
        return statement_for(tuple(map(type, args))).read(args)

    return read


class _Statement:
    def __init__(self, build: Callable[..., QuerySet[Any, Any]], types: Sequence[type]) -> None:
        stand_ins = [randbits(31) if kind is int else uuid4().hex for kind in types]
        rows = build(*stand_ins)
        self.model, self.locks, self.alias = rows.model, rows.query.select_for_update, rows.db
        self.is_of_models = rows._iterable_class is ModelIterable
        self.compiler: Any = rows.query.get_compiler(rows.db)
        self.sql, values = self.compiler.as_sql()
        self.values = [_plain(value) for value in values]
        self.slots = {at: stand_ins.index(v) for at, v in enumerate(self.values) if v in stand_ins}
        if len(set(self.slots.values())) != len(types):
            raise TypeError(f"{build.__name__} does not compare its arguments as they are.")
        columns = [column for column, _, _ in self.compiler.select]
        self.converters = self.compiler.get_converters(columns)
        if self.is_of_models:
            about = self.compiler.klass_info
            self.own = {columns[at].target.attname: at for at in about["select_fields"]}
            self.related = get_related_populators(about, self.compiler.select, rows.db)  # type: ignore[call-arg]

    def read(self, args: Sequence[Any]) -> list[Any]:
        connection, values = connections[self.alias], self.values.copy()
        if self.locks and not connection.in_atomic_block:
            raise TransactionManagementError("A row can be locked only in a transaction.")
        for at, argument in self.slots.items():
            values[at] = _plain(args[argument])
        with prepared_statements(), connection.cursor() as cursor:
            cursor.execute(self.sql, values)
            found = cursor.fetchall()
        rows = self.compiler.apply_converters(found, self.converters)
        return [self._instance(row) if self.is_of_models else tuple(row) for row in rows]

    def _instance(self, row: Sequence[Any]) -> Any:
        """As iterating over a QuerySet does."""
        instance = self.model.from_db(self.alias, self.own, [row[at] for at in self.own.values()])
        for related in self.related:
            related.populate(row, instance)
        for name, at in self.compiler.annotation_col_map.items():
            setattr(instance, name, row[at])
        return instance


def _plain(value: Any) -> Any:
    return value.hex if isinstance(value, UUID) else value  # both databases take this form
