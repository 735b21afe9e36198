"""The account under which the terminal starts runs and decides reviews."""

import os
import pwd
import re

from django.db import transaction

from approvals import audit
from approvals.accounts.users import add_user
from approvals.core.errors import Forbidden
from approvals.core.locks import lock_name
from approvals.models import Role, User
from approvals.models.accounts import TERMINAL_SUFFIX


@transaction.atomic
def terminal_user() -> User:
    """Never a login of the same name, whose groups anyone with that system user would gain."""
    name = re.sub(r"[^\w.@+-]", "_", _system_user()) + TERMINAL_SUFFIX
    lock_name(f"user:{name}")
    user = User.objects.filter(username__iexact=name).first()
    if user and not user.is_active:
        raise Forbidden(f"The account {user} has been deactivated.")
    return user or add_user(name, Role.REVIEWER, actor=audit.TERMINAL)


def _system_user() -> str:
    # Not getpass.getuser(), which believes $USER.
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # containers often run under a number with no name
        return f"uid{os.getuid()}"
