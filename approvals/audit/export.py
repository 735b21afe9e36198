"""Audit events as lines of JSON or CSV: the sealed fields, then flat ones for a spreadsheet."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from django.db.models import QuerySet, Window
from django.db.models.functions import RowNumber

from approvals.audit.entries import ActionRecord, Entry, entries_for
from approvals.audit.wording import sentence
from approvals.models import AuditEvent
from approvals.values.text import spell_out

COLUMNS = [
    *("id", "at", "kind", "actor", "run", "action", "review", "data", "digest", "position", "link"),
    *("summary", "agent", "on_behalf_of", "simulated", "verdict", "finding", "approvers"),
    *("tool", "outcome", "ran_alone"),
    *("proposed_amount", "proposed_currency", "amount", "currency"),
    *("converted_amount", "converted_currency", "proposed_arguments", "final_arguments"),
    *("grant", "granted_by", "text"),
]
AT_ONCE = 500
LONGEST_ARGUMENTS = 30_000  # a spreadsheet's cell takes little more
_STARTS_A_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_jsonl(events: QuerySet[AuditEvent]) -> Iterator[str]:
    return (json.dumps(record, default=_json_number) + "\n" for record in _records(events))


def as_csv(events: QuerySet[AuditEvent]) -> Iterator[str]:
    yield _csv_line(COLUMNS)
    for record in _records(events):
        record |= {"data": json.dumps(record["data"]), "approvers": "; ".join(record["approvers"])}
        for name in ("proposed_arguments", "final_arguments", "text"):
            record[name] = _arguments_cell(record[name])
        yield _csv_line(record.values())


FORMATS: dict[str, Callable[[QuerySet[AuditEvent]], Iterator[str]]] = {
    "jsonl": as_jsonl,
    "csv": as_csv,
}


def _records(events: QuerySet[AuditEvent]) -> Iterator[dict[str, Any]]:
    nth = Window(RowNumber(), partition_by="action", order_by="id")
    rows = events.annotate(nth_of_action=nth).order_by("id").iterator(AT_ONCE)
    while chunk := list(islice(rows, AT_ONCE)):
        for row, entry in zip(chunk, entries_for(chunk), strict=True):
            record = dict.fromkeys(COLUMNS) | _of_event(entry)
            if entry.record:
                record |= _of_action(entry.record)
            if entry.record and row.nth_of_action == 1:  # so that a sum counts each action once
                record |= _amounts_and_arguments(entry.record)
            yield record


def _of_event(entry: Entry) -> dict[str, Any]:
    event = entry.event
    return {
        "id": event.pk,
        **event.header,
        "data": event.shown_data,
        "text": event.text or None,
        "digest": event.digest,
        "position": event.position,
        "link": event.link,
        "summary": sentence(entry),
        "agent": event.run.agent if event.run else None,
        "on_behalf_of": entry.on_behalf_of or None,
        "simulated": entry.is_simulated,
        "verdict": entry.verdict or None,
        "finding": entry.finding or None,
        "approvers": entry.approvers,
    }


def _of_action(record: ActionRecord) -> dict[str, Any]:
    action = record.action
    return {
        "tool": action.tool,
        "outcome": action.status,
        "ran_alone": record.ran_alone,
        "grant": action.grant_id,
        "granted_by": record.granted_by or None,
    }


def _amounts_and_arguments(record: ActionRecord) -> dict[str, Any]:
    action = record.action
    columns = {"proposed_arguments": action.proposed_args, "final_arguments": action.args}
    if proposed := record.proposed_money:
        currency = proposed.currency or None
        columns |= {"proposed_amount": proposed.amount, "proposed_currency": currency}
    if action.amount is not None:
        columns |= {"amount": action.amount, "currency": action.currency or None}
        if action.rate:
            columns |= {"converted_amount": action.cost, "converted_currency": action.cost_currency}
    return columns


def _json_number(amount: Decimal) -> float:
    return int(amount) if amount == int(amount) else float(amount)


def _arguments_cell(args: Any) -> str:
    text = "" if args is None else json.dumps(args, ensure_ascii=False)
    if len(text) <= LONGEST_ARGUMENTS:
        return text
    return f"{text[:LONGEST_ARGUMENTS]} (cut here: JSON Lines has the rest)"


def _csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: Any) -> str | Decimal:
    if isinstance(value, Decimal):
        return Decimal(f"{value.normalize():f}")  # with no exponent and no trailing zeros
    if isinstance(value, bool):
        return json.dumps(value)
    text = spell_out("" if value is None else str(value))
    # A spreadsheet takes a leading apostrophe to mean "this is text".
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
