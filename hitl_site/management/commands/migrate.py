import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management.commands import migrate
from django.db import connection
from filelock import FileLock

from approvals.core import publishing
from hitl_site import keys
from hitl_site.database import has_migrations_to_apply


class Command(migrate.Command):
    """Also creates LangGraph's tables, and takes turns with other processes that start."""

    def handle(self, *args: Any, **options: Any) -> None:
        # A system check loads this module for every command, and LangGraph takes a second.
        from agents.storage.threads import set_up_checkpoints

        with _alone():
            keys.generate_key_if_new()
            if is_real := not (options["plan"] or options["check_unapplied"]):
                keys.note_key()
            was_behind = has_migrations_to_apply()
            super().handle(*args, **options)
            if was_behind and not has_migrations_to_apply():
                for advice in publishing.after_upgrade():
                    self.stderr.write(advice, self.style.WARNING)
        if is_real:
            set_up_checkpoints()


@contextmanager
def _alone() -> Iterator[None]:
    if connection.vendor != "postgresql":
        with FileLock(settings.HITL_DATA_DIR / "locks" / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        # Polled, because CREATE INDEX CONCURRENTLY would wait for a blocked rival for ever.
        while not cursor.execute(
            "SELECT pg_try_advisory_lock(hashtextextended('migrate', 0))"
        ).fetchone()[0]:
            time.sleep(0.1)
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(hashtextextended('migrate', 0))")
