from typing import Any

from django.core.management import BaseCommand, CommandParser
from django.utils import timezone

from approvals.insights.backtest.export import note_on_pruned, replayable, stored_history
from approvals.insights.backtest.history import write_line


class Command(BaseCommand):
    help = "Print the stored actions as a history file, with secrets masked."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = parser.add_subparsers(dest="command", required=True)
        commands.add_parser("export", help="Print one JSON object for each action, oldest first.")

    def handle(self, **_: Any) -> None:
        if note := note_on_pruned():
            self.stderr.write(note)
        actions = replayable().filter(created_at__lte=timezone.now())
        for fields in stored_history(actions, context=True):
            self.stdout.write(write_line(fields))
