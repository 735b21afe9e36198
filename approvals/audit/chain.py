"""Chain the audit events by hash. It happens afterwards, so that no change waits for a lock."""

import json
from dataclasses import dataclass
from hashlib import sha256

from django.db import connection, transaction
from django.db.models import TextField
from django.db.models.functions import Cast

from approvals.models import AuditEvent, AuditHead

AT_ONCE, BATCHES_A_SWEEP = 2_000, 50
_SEAL = {
    "postgresql": "UPDATE approvals_auditevent SET position = (seal->>0)::bigint, link = seal->>1 "
    "FROM jsonb_array_elements(%s::jsonb) seal WHERE id = (seal->>2)::bigint",
    "sqlite": "UPDATE approvals_auditevent SET position = json_extract(value, '$[0]'), "
    "link = json_extract(value, '$[1]') FROM json_each(%s) "
    "WHERE approvals_auditevent.id = json_extract(value, '$[2]')",
}


class BrokenChain(Exception):
    pass


@dataclass(frozen=True)
class Seal:
    position: int
    link: str

    def after(self, digest: str) -> "Seal":
        return Seal(self.position + 1, sha256(f"{self.link}{digest}".encode()).hexdigest())


def seal_backlog() -> None:
    """As much as leaves the sweep time for its other duties."""
    for _ in range(BATCHES_A_SWEEP):
        if seal_events() < AT_ONCE:
            return


def seal_events() -> int:
    """In the order they became visible, which is not always the order of their ids."""
    unsealed = AuditEvent.objects.filter(position=None)
    if not unsealed.exists():
        return 0
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Its statistics say that few are unsealed, so it would sort a whole backlog each time.
            cursor.execute("SET LOCAL enable_sort = off")
        head, _ = AuditHead.objects.select_for_update().get_or_create()
        seal, rows = Seal(head.position, head.link), []
        for pk, digest in unsealed.values_list("pk", "digest")[:AT_ONCE]:
            seal = seal.after(digest)
            rows.append((seal.position, seal.link, pk))
        if rows:  # bulk_update would spend far longer on its CASE expression than this takes
            cursor.execute(_SEAL[connection.vendor], [json.dumps(rows)])
        AuditHead.objects.update(position=seal.position, link=seal.link)
    return len(rows)


def verify(noted_link: str = "") -> Seal:
    """Returns the end of the chain. `noted_link` is one from an earlier check, kept elsewhere."""
    while seal_events() == AT_ONCE:
        pass
    head = AuditHead.objects.first() or AuditHead()
    seal, holds_noted = Seal(0, ""), not noted_link
    sealed = AuditEvent.objects.filter(position__isnull=False).order_by("position")
    # The data is read as text, so that data which no longer parses is reported like any change.
    for event in sealed.defer("data").annotate(raw=Cast("data", TextField())).iterator(AT_ONCE):
        seal = seal.after(event.digest)
        if problem := _problem_with(event, event.raw, seal):
            raise BrokenChain(f"Event {event.pk} ({event.kind!a}) {problem}.")
        holds_noted = holds_noted or seal.link == noted_link
    if seal.position < head.position or (seal.position == head.position and seal.link != head.link):
        raise BrokenChain(
            f"The chain ends at position {seal.position}, and not as it was sealed, at "
            f"{head.position}. Its last events have been removed or rewritten."
        )
    if not holds_noted:
        raise BrokenChain("The chain does not hold that hash. It has been cut or rewritten since.")
    return seal


def _problem_with(event: AuditEvent, data: str, expected: Seal) -> str | None:
    if event.position != expected.position:
        return f"follows a gap: the event at position {expected.position} has been removed"
    try:
        event.data = json.loads(data)
    except ValueError:
        return "has been changed"
    is_intact = event.work_out_digest() == event.digest and event.link == expected.link
    return None if is_intact else "has been changed"
