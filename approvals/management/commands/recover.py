from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from approvals import audit
from approvals.accounts import users
from approvals.accounts.signing_in import recovery, second_factors
from approvals.integrations.links import link
from approvals.models import Role, User
from approvals.models.accounts import Deactivator
from approvals.values.text import period

_ADD_ONE = "If no admin is left, add one with: hitl adduser NAME --role admin"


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
            admins = User.objects.filter(role=Role.ADMIN).order_by("username")
            listed = f"The admins are {', '.join(map(str, admins))}." if admins else _ADD_ONE
            raise CommandError(f"No person is named {name!r}. {listed}")
        if user.deactivated_by == Deactivator.MAPPING and user.role == Role.ADMIN:
            user = users.change_user(user, audit.TERMINAL, {"is_active": True})
            self.stderr.write(
                f"The provider gave {user} no role. They are an active admin again.", str
            )
        elif not user.is_active:
            raise CommandError(f"{user} is deactivated. {_ADD_ONE}")
        if remove_second_factor:
            second_factors.remove_all(user, audit.TERMINAL)
        address = link(recovery.path_for(user))
        lasts = period(timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT))
        where = " Put the site's address before it." if address.startswith("/") else ""
        self.stderr.write(f"This logs {user} in once, within {lasts}.{where}", str)
        self.stdout.write(address)
