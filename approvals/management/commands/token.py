from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals import audit
from approvals.accounts.users import issue_token
from approvals.models import User


class Command(BaseCommand):
    help = "Print a new API token. Only its hash is stored, so it cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME", help="The user that it acts as.")

    def handle(self, *, name: str, **_: Any) -> None:
        try:
            user = User.objects.get_by_natural_key(name)
        except User.DoesNotExist:
            raise CommandError(f"There is no user {name!r}. Add one with: hitl adduser") from None
        if not user.is_active:
            raise CommandError(f"{user} has been deactivated, so a token would not work.")
        self.stdout.write(issue_token(user, audit.TERMINAL))
