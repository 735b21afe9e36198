import time
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.commands import migrate
from django.db import connection
from django.utils import timezone

from approvals.core import publishing
from approvals.core.locks import only_process
from approvals.models import Heartbeat
from hitl_site import keys
from hitl_site.database import has_migrations_to_apply

LONGEST_BETWEEN_BEATS = 5  # seconds, in any release


class Command(migrate.Command):
    """Also creates LangGraph's tables, and takes turns with other processes that start."""

    def handle(self, *args: Any, **options: Any) -> None:
        # A system check loads this module for every command, and LangGraph takes a second.
        from agents.storage.databases import set_up_checkpoints

        with only_process("migrate", wait=True):
            is_real = not (options["plan"] or options["check_unapplied"])
            if (was_behind := has_migrations_to_apply()) and is_real:
                _check_no_worker_runs()
            keys.generate_key_if_new()
            if is_real:
                keys.note_key()
            try:
                super().handle(*args, **options)
            except KeyboardInterrupt:
                self.stderr.write("\nStopped part-way. Run it again to finish; nothing is lost.")
                raise
            if was_behind and not has_migrations_to_apply():
                for advice in publishing.after_upgrade():
                    self.stderr.write(advice, self.style.WARNING)
        if is_real:
            set_up_checkpoints()


def _check_no_worker_runs() -> None:
    """The old version and the new would each take the same run, and repeat its tools."""
    if Heartbeat._meta.db_table not in connection.introspection.table_names():
        return
    latest = Heartbeat.objects.values_list("alive_until", flat=True).order_by("-alive_until").first
    if (before := latest()) and before > timezone.now():
        time.sleep(LONGEST_BETWEEN_BEATS)  # a worker that was killed has not signed off
        if (latest() or before) > before:
            raise ImproperlyConfigured(
                "An earlier version is still running on this database, so nothing was changed. "
                "Stop every `hitl serve` and `hitl worker`, then upgrade."
            )
