"""Replace 0.1's secrets by references, and encrypt the columns that need real values.

It is one transaction, so an upgrade that is interrupted here has changed nothing.
"""

import hmac
import json
from collections import defaultdict
from itertools import islice
from secrets import token_hex
from typing import Any

from django.db import migrations, models

from approvals.encryption import encrypt, encrypt_text, key_ids
from approvals.values.changes import apply_patch
from approvals.values.conversation import opening_line
from approvals.values.secret_search import cards_in
from approvals.values.secrets import Secrets
from approvals.values.stored_rows import hide_in_row, hide_in_steps
from approvals.values.text import one_line

# Each model's way to its run, what a graph may be given, and what 0.1 may have masked already.
CONTENT = {
    "Run": ("", "input", "title error traceback"),
    "Action": (
        "run__",
        "proposed_args args result",
        "reason learned_reasons assessed.reasons assessed.unknown_facts.*",
    ),
    "Review": (
        "run__",
        "prompt payload choices buttons.* schema.* subgraph_state state_edit answer reason",
        "title reasons problem",
    ),
    "Decision": (
        "review__run__",
        "reason answer before.args before.state after.args after.state",
        "",
    ),
    "EditedField": ("review__run__", "", "name"),
    "Note": ("review__run__", "", "text"),
    "Rating": ("run__", "", "comment"),
    "Incident": ("run__", "", "what_happened fix"),
    "Delivery": (
        "event__run__",
        "",
        "payload.data.title payload.data.args payload.data.reasons payload.data.reason payload.data.answer payload.data.error",
    ),
    "Step": ("run__", "", ""),
}
SAID = "error result reason prompt payload subgraph_state state_edit answer text comment what_happened fix".split()  # noqa: SIM905
ENCRYPTED = {
    "Run": "input options",
    "Action": "result replay identity assessed",
    "Review": "identity",
    "Recording": "content identity",
    "IdempotentRequest": "digest",
    "DigestKey": "key",
    "Destination": "url signing_secret",
}


def take_out(apps: Any, editor: Any) -> None:
    def table(name: str) -> Any:
        return apps.get_model("approvals", name).objects

    table("KeyInUse").get_or_create(id=key_ids()[0])
    threads = iter(set(table("Run").values_list("thread", flat=True)))
    while batch := list(islice(threads, 50)):
        _hide_in_conversations(table, batch)
    for incident in table("Incident").filter(run=None):
        incident.what_happened, incident.fix = Secrets().hide(
            [incident.what_happened, incident.fix]
        )
        incident.save()
    for name in ("Run", "Action"):
        table(name).exclude(secrets={}).update(secrets={})
    for name in ("Tally", "TallyProgress"):  # they quote reasons, and are counted again
        table(name).all().delete()
    _key_charges(table)
    for name, columns in ENCRYPTED.items():
        for column in columns.split():
            _encrypt(editor.connection, table(name).model._meta.db_table, column)


def _key_charges(table: Any) -> None:
    stored, _ = table("DigestKey").get_or_create(id=1, defaults={"key": token_hex(32)})
    for key in set(table("CapCharge").values_list("key", flat=True)):
        keyed = hmac.digest(bytes.fromhex(stored.key), key.encode(), "sha256").hex()[:32]
        table("CapCharge").filter(key=key).update(key=keyed)


def _hide_in_conversations(table: Any, batch: list[Any]) -> None:
    rows: Any = defaultdict(lambda: defaultdict(list))
    for name, (to_run, _, _) in CONTENT.items():
        found = (
            table(name)
            .filter(**{f"{to_run}thread__in": batch})
            .annotate(of=models.F(f"{to_run}thread"))
        )
        for row in found.order_by("run", "number") if name == "Step" else found:
            rows[row.of][name].append(row)
    for thread, own in rows.items():
        if entries := _hide(own):
            table("Run").filter(thread=thread).update(secret_count=len(entries))
            table("Secret").bulk_create(
                table("Secret").model(thread=thread, number=n, entry=entry, is_new=False)
                for n, entry in enumerate(entries, 1)
            )


def _hide(rows: dict[str, list[Any]]) -> list[Any]:
    secrets, known = Secrets(), [row.secrets for row in (*rows["Run"], *rows["Action"])]
    names = {name for each in known for name in each.get("names", ())}
    # First learn them all: those under a name, the others that 0.1 knew, and cards on sight.
    for action in rows["Action"]:
        secrets.hide([action.proposed_args, action.args], names, find_cards=False)
    values = [value for each in known for value in each.get("values", ())]
    secrets.hide([run.input for run in rows["Run"]], names, known=values)
    said = [
        [step.patch for step in rows["Step"]],
        *(vars(row).get(field) for name in CONTENT for row in rows[name] for field in SAID),
    ]
    secrets.hide([*cards_in(json.dumps(said, ensure_ascii=False))])
    for step in hide_in_steps(rows["Step"], secrets, names=names):
        step.save(update_fields=["patch"])
    for name, (_, exact, masked) in CONTENT.items():
        for row in rows[name]:
            fields = hide_in_row(row, exact, secrets, names=names)
            row.save(update_fields=fields + hide_in_row(row, masked, secrets, has_references=True))
    if secrets.entries:
        _derive_again(rows)
    return secrets.entries


def _derive_again(rows: dict[str, list[Any]]) -> None:
    """These were cut short or folded, so a secret in them could not be found."""
    runs, actions = ({row.pk: row for row in rows[name]} for name in ("Run", "Action"))
    for run in (run for run in runs.values() if run.title.endswith("…")):
        first = [step.patch for step in rows["Step"] if (step.run_id, step.number) == (run.pk, 0)]
        run.title = opening_line(run.input or apply_patch({}, first[0] if first else []))
        run.save(update_fields=["title"])
    for review in (review for review in rows["Review"] if not runs[review.run_id].pruned_at):
        if review.title.endswith("…") and not review.action_id:
            review.title = one_line(review.prompt or review.payload, 160)
        args = actions[review.action_id].args if review.action_id else review.payload
        texts = (
            review.title,
            runs[review.run_id].title,
            review.prompt,
            args,
            review.reason,
            review.answer,
        )
        review.keywords = " ".join(one_line(text, 2_000) for text in texts if text).casefold()
        review.save(update_fields=["title", "keywords"])


def _encrypt(connection: Any, table: str, column: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id FROM {table} WHERE length({column}) > 0")
        for (id,) in cursor.fetchall():
            cursor.execute(f"SELECT {column} FROM {table} WHERE id = %s", [id])
            (plain,) = cursor.fetchone()
            # A stored error names its class, whose module has moved.
            stored = (
                encrypt_text(plain)
                if isinstance(plain, str)
                else encrypt(
                    bytes(plain).replace(
                        b'["agents.gate.host", "ActionRejected"]',
                        b'["hitl_site.sdk", "ActionRejected"]',
                    )
                )
            )
            cursor.execute(f"UPDATE {table} SET {column} = %s WHERE id = %s", [stored, id])


class Migration(migrations.Migration):
    dependencies = [("approvals", "0009_secrets")]
    operations = [migrations.RunPython(take_out)]
