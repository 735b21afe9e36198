"""For the few queries that every step makes: Django takes longer to compile one than to run it."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, Generic, ParamSpec, TypeVar
from uuid import UUID, uuid4

from django.db import connection
from django.db.models import Model, QuerySet
from django.db.transaction import TransactionManagementError

P = ParamSpec("P")
Row = TypeVar("Row", bound=Model)


def compiled_once(build: Callable[P, QuerySet[Row]]) -> Callable[P, list[Row]]:
    """Only the SQL is kept: each call reads the database.

    The arguments are ids or text, given by position and compared as they are. The rows are those
    of one model: there is no `select_related` or `annotate`.
    """
    statement_for = cache(lambda arguments: _Statement(build, arguments))

    @wraps(build)
    def read(*args: P.args, **_: P.kwargs) -> list[Row]:
        return statement_for(len(args)).read(args)

    return read


class _Statement(Generic[Row]):
    def __init__(self, build: Callable[..., QuerySet[Row]], arguments: int) -> None:
        stand_ins = [uuid4().hex for _ in range(arguments)]
        rows = build(*stand_ins)
        self.model, self.locks = rows.model, rows.query.select_for_update
        self.compiler = rows.query.get_compiler(rows.db)
        self.sql, values = self.compiler.as_sql()
        self.values = [_plain(value) for value in values]
        self.slots = {at: stand_ins.index(v) for at, v in enumerate(self.values) if v in stand_ins}
        if len(set(self.slots.values())) != arguments:
            raise TypeError(f"{build.__name__} does not compare its arguments as they are.")
        columns: list[Any] = [column for column, _, _ in self.compiler.select]
        self.names = [column.target.attname for column in columns]
        self.converters = self.compiler.get_converters(columns)

    def read(self, args: Sequence[Any]) -> list[Row]:
        if self.locks and not connection.in_atomic_block:
            raise TransactionManagementError("A row can be locked only in a transaction.")
        values = self.values.copy()
        for at, argument in self.slots.items():
            values[at] = _plain(args[argument])
        with connection.cursor() as cursor:
            cursor.execute(self.sql, values)
            rows = self.compiler.apply_converters(cursor.fetchall(), self.converters)
        return [self.model.from_db(connection.alias, self.names, row) for row in rows]


def _plain(value: Any) -> Any:
    return value.hex if isinstance(value, UUID) else value  # both databases take this form
