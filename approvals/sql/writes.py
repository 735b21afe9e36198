"""Send a transaction's writes together: in PostgreSQL, as one statement.

Approving a review changes five tables, and a round trip for each would take most of its time.
Inside `batched()`, `insert` and `update` wait for the end, or for a statement that could see
them. Elsewhere they are sent at once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

from django.db import DatabaseError, connections, transaction
from django.db.models import Model

from approvals.sql.compiled import prepared_statements

T = TypeVar("T")
MOST_ROWS = 250  # of one insert, since both databases limit a statement's values


class RowChanged(DatabaseError):
    """The row was not as it had been read. Its transaction is rolled back."""


@dataclass
class Write:
    """One statement. With `returned`, it must end in a RETURNING of one column."""

    table: str
    sql: str
    values: Sequence[Any]
    returned: Callable[[list[Any]], None] | None = None


@dataclass
class _Batch:
    connection: Any
    writes: list[Write] = field(default_factory=list)
    # Made into statements only when they are sent, so they take any update until then.
    inserts: defaultdict[type[Model], list[Model]] = field(
        default_factory=lambda: defaultdict(list)
    )
    dependants: list[Model] = field(default_factory=list)  # rows that need one of those's id
    known: dict[object, Any] = field(default_factory=dict)

    def before_statement(self, execute: Any, sql: str, *details: Any) -> Any:
        tables = [w.table for w in self.writes] + [m._meta.db_table for m in self.inserts]
        if tables and (self.dependants or not sql.startswith("SELECT") or _names(sql, tables)):
            self.send()
        return execute(sql, *details)

    def send(self, condition: Write | None = None) -> None:
        writes, inserts, dependants = self.writes, self.inserts, self.dependants
        self.writes, self.inserts, self.dependants = [], defaultdict(list), []
        writes += [w for rows in inserts.values() for w in _inserting(rows, self.connection)]
        for together in _rounds(writes):
            _execute(self.connection, [*together, condition] if condition else together)
        for row in dependants:
            self.inserts[type(row)].append(row)
        if dependants:
            self.send(condition)


@contextmanager
def batched() -> Iterator[None]:
    """A transaction, or a savepoint in one."""
    with transaction.atomic(), _batch(nested=True):
        yield


@contextmanager
def joined() -> Iterator[None]:
    """As `batched`, but in another batch it is part of that. An error must then end both."""
    with _batch() if _current() else batched():
        yield


@contextmanager
def sent_with(condition: Write) -> Iterator[None]:
    """For PostgreSQL, outside a transaction. `condition` is a query that raises to undo them."""
    with _batch(condition=condition):
        yield


def insert(*rows: Model, after_others: bool = False) -> None:
    """`after_others` is for a row that refers to one whose id the database has yet to give."""
    with _batch() as batch:
        for row in rows:
            (batch.dependants if after_others else batch.inserts[type(row)]).append(row)
            row._state.adding, row._state.db = False, batch.connection.alias


def update(row: Model, fields: dict[str, Any], *, unchanged: Sequence[str] = ()) -> None:
    """Raises RowChanged, when it is sent, if the stored row differs in a field of `unchanged`."""
    with _batch() as batch:
        connection, meta = batch.connection, row._meta
        where = _values(row, _fields(type(row), ("pk", *unchanged)), connection)
        for name, value in fields.items():
            setattr(row, name, value)
        if any(row is new for new in batch.inserts.get(type(row), ())):
            return

        def check(found: list[Any]) -> None:
            if not found:
                raise RowChanged(f"{meta.object_name} {row.pk} has changed since it was read.")

        values = _values(row, _fields(type(row), tuple(fields)), connection)
        sql = _update_sql(type(row), tuple(fields), ("pk", *unchanged))
        if waiting := batch.inserts.pop(type(row), None):
            batch.writes += _inserting(waiting, connection)
        batch.writes.append(Write(meta.db_table, sql, values + where, check))


def add(*writes: Write) -> None:
    with _batch() as batch:
        batch.writes += writes


def are_atomic() -> bool:
    return connections["default"].in_atomic_block or _current() is not None


def once_a_batch(read: Callable[[], T]) -> T:
    """The same answer until the batch ends, or `forget_answers` is called."""
    if (batch := _current()) is None:
        return read()
    if read not in batch.known:
        batch.known[read] = read()
    return batch.known[read]  # type: ignore[no-any-return]


def forget_answers() -> None:
    if batch := _current():
        batch.known.clear()


def _current() -> _Batch | None:
    return getattr(connections["default"], "batch", None)


@contextmanager
def _batch(*, nested: bool = False, condition: Write | None = None) -> Iterator[_Batch]:
    connection: Any = connections["default"]
    if (outer := getattr(connection, "batch", None)) and not nested:
        yield outer
        return
    connection.batch = batch = _Batch(connection)
    try:
        with connection.execute_wrapper(batch.before_statement), prepared_statements():
            yield batch
            batch.send(condition)
    finally:
        connection.batch = outer


def _names(sql: str, tables: Iterable[str]) -> bool:
    return any(f'"{table}"' in sql for table in tables)


def _rounds(writes: Iterable[Write]) -> Iterable[list[Write]]:
    """The parts of one statement cannot see each other, so it takes one write for each table."""
    rounds, seen = defaultdict(list), Counter[str]()
    for write in writes:
        rounds[seen[write.table]].append(write)
        seen[write.table] += 1
    return rounds.values()


def _execute(connection: Any, writes: list[Write]) -> None:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            parts = ", ".join(f"w{n} AS ({write.sql})" for n, write in enumerate(writes))
            asked = (f"ARRAY(TABLE w{n})" if w.returned else "NULL" for n, w in enumerate(writes))
            values = [value for write in writes for value in write.values]
            results = cursor.execute(f"WITH {parts} SELECT {', '.join(asked)}", values).fetchone()
        else:
            results = [[v for (v,) in cursor.execute(w.sql, w.values).fetchall()] for w in writes]
    for write, result in zip(writes, results, strict=True):
        if write.returned:
            write.returned(result)


def _inserting(all_rows: list[Model], connection: Any) -> Iterator[Write]:
    meta = all_rows[0]._meta
    fields = [each for each in meta.concrete_fields if each is not meta.auto_field]
    columns, slots = ", ".join(f'"{f.column}"' for f in fields), ", ".join(["%s"] * len(fields))
    for start in range(0, len(all_rows), MOST_ROWS):
        rows, values = all_rows[start : start + MOST_ROWS], []
        for row in rows:
            row._prepare_related_fields_for_save("insert")  # type: ignore[attr-defined]
            values += [f.get_db_prep_save(f.pre_save(row, True), connection) for f in fields]
        tuples = ", ".join([f"({slots})"] * len(rows))
        write = Write(
            meta.db_table, f'INSERT INTO "{meta.db_table}" ({columns}) VALUES {tuples}', values
        )
        if meta.auto_field:
            write.sql += f' RETURNING "{meta.auto_field.column}"'
            write.returned = partial(_give_ids, rows)
        yield write


def _give_ids(rows: list[Model], ids: list[int]) -> None:
    for row, id in zip(rows, sorted(ids), strict=True):
        row.pk = id


def _values(row: Model, fields: Sequence[Any], connection: Any) -> list[Any]:
    return [each.get_db_prep_save(getattr(row, each.attname), connection) for each in fields]


@cache
def _fields(model: type[Model], names: tuple[str, ...]) -> list[Any]:
    return [model._meta.pk if name == "pk" else model._meta.get_field(name) for name in names]


@cache
def _update_sql(model: type[Model], changed: tuple[str, ...], compared: tuple[str, ...]) -> str:
    sets, tests = ([f'"{f.column}" = %s' for f in _fields(model, n)] for n in (changed, compared))
    table = model._meta.db_table
    return f'UPDATE "{table}" SET {", ".join(sets)} WHERE {" AND ".join(tests)} RETURNING 1'
