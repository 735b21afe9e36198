from typing import Any

from django.core.management.commands import migrate

from approvals.core import publishing
from approvals.core.locks import only_process
from hitl_site import keys
from hitl_site.database import has_migrations_to_apply


class Command(migrate.Command):
    """Also creates LangGraph's tables, and takes turns with other processes that start."""

    def handle(self, *args: Any, **options: Any) -> None:
        # A system check loads this module for every command, and LangGraph takes a second.
        from agents.storage.databases import set_up_checkpoints

        with only_process("migrate", wait=True):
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
