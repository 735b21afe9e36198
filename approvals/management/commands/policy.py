import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals import audit
from approvals.core import policies, policy_changes
from approvals.core.drafts import current_draft
from approvals.insights.backtest import stored
from approvals.management.policy_files import read_policy
from approvals.models import PolicyVersion
from approvals.policy.document import Policy
from approvals.policy.entries import entries_of
from approvals.policy.policy_file import dump_policy
from approvals.policy.wording import diff_rows
from approvals.values.text import counted, one_line, spell_out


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
        policy = read_policy(file)
        self._warn_of_incidents(policy)
        active, warnings = policies.active_version(), policies.warnings_for(policy)
        version = policy_changes.submit(policy, audit.TERMINAL, f"Imported from {file.name}")
        if isinstance(version, PolicyVersion):
            self.stdout.write(f"Published version {version.number}.")
        else:
            self.stdout.write(policy_changes.outcome_of(version))
        for line in _changes(active.policy, policy):
            self.stdout.write(spell_out(line))
        for warning in warnings:
            self.stderr.write(spell_out(f"Warning: {warning}"))
        if isinstance(version, PolicyVersion) and (changes := current_draft().changes):
            self.stderr.write(
                f"The draft in admin keeps its {counted(len(changes), 'unpublished change')}, "
                "now on top of this version."
            )

    def _warn_of_incidents(self, policy: Policy) -> None:
        """A script goes on, having been warned. A person is asked."""
        new, today = stored.incidents_reopened(policy)
        incidents = [*new, *today]
        for incident in incidents:
            too = ", as the policy in force does" if incident in today else ""
            warning = (
                f"Warning: this would let the action of incident {incident.pk} run again with no "
                f"review{too}. {one_line(str(incident.action), 80)}: {incident.summary}"
            )
            self.stderr.write(spell_out(warning))
        if incidents and sys.stdin.isatty():
            self.stderr.write("Publish it anyway? [y/N] ", ending="")
            self.stderr.flush()
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CommandError("Nothing was published.")


def _changes(old: Policy, new: Policy) -> Iterator[str]:
    rows = diff_rows(entries_of(old), entries_of(new), lambda _: "")
    if not rows:
        yield "Nothing changed."
    for row in rows:
        yield f"{row.label}: {row.note or 'changed'}"
        for sign, parts in (("-", row.before), ("+", row.after)):
            for part, value in parts.items():
                yield f"  {sign} {one_line(f'{part}: {value}' if part else value, 2_100)}"
