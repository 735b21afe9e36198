import sys
from getpass import getpass
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals import audit
from approvals.accounts.users import add_user
from approvals.core.errors import Invalid
from approvals.models import Role


class Command(BaseCommand):
    help = "Create a user. Without a terminal or a password, the user can only use tokens."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument(
            "--role",
            required=True,
            type=str.lower,
            choices=Role.values,
            help="An agent starts runs, an auditor only reads, a reviewer decides, "
            "and an admin also changes the policy and users.",
        )
        parser.add_argument(
            "--group", action="append", default=[], help="Join this group. May be repeated."
        )
        parser.add_argument(
            "--password-stdin", action="store_true", help="Read the password from standard input."
        )

    def handle(
        self, *, name: str, role: str, group: list[str], password_stdin: bool, **_: Any
    ) -> None:
        password = _piped_password() if password_stdin else _typed_password()
        try:
            user = add_user(name, role, actor=audit.TERMINAL, groups=group, password=password)
        except Invalid as invalid:
            raise CommandError(" ".join(invalid.errors.values())) from None
        self.stdout.write(f"Added the {role} {user}.")
        if not password:
            self.stdout.write(f"It has no password. For a token, run: hitl token {user}")
            if role != Role.AGENT:
                self.stdout.write(f"To let it log in, run: hitl changepassword {user}")


def _piped_password() -> str:
    if password := sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n"):
        return password
    raise CommandError("--password-stdin was given, but standard input holds no password.")


def _typed_password() -> str | None:
    if not sys.stdin.isatty():
        return None
    password = getpass("Password (leave empty for a token-only user): ")
    if password and getpass("Password again: ") != password:
        raise CommandError("The two passwords differ.")
    return password or None
