import sys
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals.policy.policy_file import dump_policy, load_policy
from approvals.policy.validation import InvalidPolicy
from approvals.services import audit, policies
from approvals.services.catalog import known_tools
from approvals.services.drafts import current_draft
from approvals.values.located_yaml import MAX_BYTES
from approvals.values.text import counted


class Command(BaseCommand):
    help = "Print the policy in force as YAML, or publish a YAML file as a new version."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = parser.add_subparsers(dest="command", required=True)
        commands.add_parser("export", help="Print the policy in force.")
        importing = commands.add_parser("import", help="Check a file and publish it.")
        importing.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, command: str, **options: Any) -> None:
        if command == "export":
            # As bytes: a policy file is UTF-8, whatever the terminal's encoding.
            sys.stdout.buffer.write(dump_policy(policies.active_policy()).encode())
        else:
            self._import(options["file"])

    def _import(self, file: Path) -> None:
        try:
            with file.open("rb") as source:
                policy = load_policy(source.read(MAX_BYTES + 1), known_tools())
            version = policies.publish(policy, audit.TERMINAL, f"Imported from {file.name}")
        except OSError as error:
            raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
        except InvalidPolicy as invalid:
            raise CommandError(
                f"{file} was refused, and the policy in force stays.\n{invalid}"
            ) from None
        self.stdout.write(f"Published version {version.number}.")
        for warning in policies.warnings_for(policy):
            self.stderr.write(f"Warning: {warning}")
        if changes := current_draft().changes:
            self.stderr.write(
                f"The draft in admin keeps its {counted(len(changes), 'unpublished change')}, "
                "now on top of this version."
            )
