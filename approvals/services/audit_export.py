"""Audit events as lines of JSON or CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db.models import QuerySet

from approvals.models import AuditEvent
from approvals.values.invisible import spell_out

COLUMNS = ["id", "at", "kind", "actor", "run", "action", "review", "data"]
COLUMNS += ["digest", "position", "link"]
_STARTS_A_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def with_secrets(events: QuerySet[AuditEvent]) -> QuerySet[AuditEvent]:
    """Fetch what `shown_data` needs."""
    return events.select_related("run").only(*COLUMNS, "run__secrets")


def as_jsonl(events: QuerySet[AuditEvent]) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in _records(events))


def as_csv(events: QuerySet[AuditEvent]) -> Iterator[str]:
    yield _csv_line(COLUMNS)
    for record in _records(events):
        yield _csv_line((record | {"data": json.dumps(record["data"])}).values())


FORMATS: dict[str, Callable[[QuerySet[AuditEvent]], Iterator[str]]] = {
    "jsonl": as_jsonl,
    "csv": as_csv,
}


def _records(events: QuerySet[AuditEvent]) -> Iterator[dict[str, Any]]:
    for event in with_secrets(events).order_by("id").iterator(2_000):
        seal = {"digest": event.digest, "position": event.position, "link": event.link}
        yield {"id": event.pk, **event.header, "data": event.shown_data, **seal}


def _csv_line(values: Iterable[Any]) -> str:
    cells = (spell_out("" if value is None else str(value)) for value in values)
    line = io.StringIO()
    # A spreadsheet takes a leading apostrophe to mean "this is text".
    safe = (f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell for cell in cells)
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(safe)
    return line.getvalue()
