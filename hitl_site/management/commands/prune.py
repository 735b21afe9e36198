from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from agents.storage.pruning import prune_runs
from approvals import audit
from approvals.core.errors import Conflict
from approvals.retention import pruning
from approvals.values.text import counted

MOST_DAYS = 36_500


class Command(BaseCommand):
    help = "Remove the content and checkpoints of runs that ended long ago. It cannot be undone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--older-than", type=int, required=True, metavar="DAYS", help="Days since a run ended."
        )
        parser.add_argument("--dry-run", action="store_true", help="Count, and change nothing.")

    def handle(self, *, older_than: int, dry_run: bool, **_: Any) -> None:
        if not 1 <= older_than <= MOST_DAYS:
            raise CommandError(f"--older-than must be from 1 to {MOST_DAYS} days.")
        cutoff = timezone.now() - timedelta(days=older_than)
        old = pruning.ended_before(cutoff).count()
        try:
            runs = (
                pruning.prunable(cutoff).count() if dry_run else prune_runs(cutoff, audit.TERMINAL)
            )
        except Conflict as conflict:
            raise CommandError(str(conflict)) from None
        sessions, keys = (
            rows.count() if dry_run else pruning.delete_in_batches(rows)
            for rows in (pruning.expired_sessions(), pruning.old_idempotency_keys(cutoff))
        )
        self.stdout.write(
            f"{'Would remove' if dry_run else 'Removed'} the content of {counted(runs, 'run')} "
            f"that ended before {cutoff:%Y-%m-%d %H:%M} UTC, "
            f"{counted(sessions, 'expired session')} and {counted(keys, 'idempotency key')}."
        )
        if old > runs:
            self.stdout.write(
                f"Kept {counted(old - runs, 'old run')} for a run, review, incident or "
                "notification in the same thread that is open or more recent."
            )
