from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from approvals import audit
from approvals.accounts import users
from approvals.accounts.signing_in import recovery, second_factors
from approvals.integrations.links import link
from approvals.models import User
from approvals.models.accounts import Deactivator
from approvals.values.text import period


class Command(BaseCommand):
    help = "Print a link that logs a person in once, without a password or the provider."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument(
            "--remove-second-factor", action="store_true", help="For someone who has lost theirs."
        )

    def handle(self, *, name: str, remove_second_factor: bool, **_: Any) -> None:
        user = User.objects.people().filter(username__iexact=name.strip()).first()
        if user is None:
            raise CommandError(
                f"No person is named {name!r}. Add one with: hitl adduser NAME --role admin"
            )
        if user.deactivated_by == Deactivator.MAPPING:  # which may be what is wrongly set up
            user = users.change_user(user, audit.TERMINAL, {"is_active": True})
        elif not user.is_active:
            raise CommandError(
                f"{user} was deactivated by {'SCIM' if user.deactivated_by else 'an admin'}. "
                "If no admin is left, add one with: hitl adduser NAME --role admin"
            )
        if remove_second_factor:
            second_factors.remove_all(user, audit.TERMINAL)
        address = link(recovery.path_for(user))
        lasts = period(timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT))
        where = " Put the site's address before it." if address.startswith("/") else ""
        self.stderr.write(f"This logs {user} in once, within {lasts}.{where}", str)
        self.stdout.write(address)
