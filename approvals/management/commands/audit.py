import re
from argparse import ArgumentTypeError
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals.audit.chain import BrokenChain, verify
from approvals.audit.export import FORMATS
from approvals.models import AuditEvent
from approvals.values.text import counted


class Command(BaseCommand):
    help = "Check the audit log's hash chain, or export its events."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        check = verbs.add_parser("verify", help="Exit with 1, naming the first bad event, if any.")
        check.add_argument(
            "--includes", type=_hash, metavar="HASH", help="A hash that an earlier check printed."
        )
        export = verbs.add_parser("export", help="Write every event to standard output.")
        export.add_argument("--format", type=str.lower, choices=list(FORMATS), default="jsonl")

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "export":
            for line in FORMATS[options["format"]](AuditEvent.objects.all()):
                self.stdout.write(line)
            return
        try:
            end = verify(options["includes"] or "")
        except BrokenChain as broken:
            raise CommandError(str(broken)) from None
        ending = f" It ends with {end.link}" if end.link else ""
        self.stdout.write(f"The chain of {counted(end.position, 'event')} is intact.{ending}")


def _hash(typed: str) -> str:
    """A hash cut short must not look like tampering, nor an empty one like a pass."""
    link = typed.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", link):
        raise ArgumentTypeError("a hash is 64 hexadecimal digits. Give the whole of it.")
    return link
