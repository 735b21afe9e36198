"""The user that a graph is told it works for."""

from operator import itemgetter
from typing import Any
from urllib.parse import quote, unquote

from approvals.models import Run, User


class RunUser(dict[str, Any]):
    """LangGraph's `BaseUser`, whose fields are read both as keys and as attributes."""

    # From Python 3.12, `isinstance` on a protocol does not see what `__getattr__` gives.
    identity = property(itemgetter("identity"))
    display_name = property(itemgetter("display_name"))
    is_authenticated = property(itemgetter("is_authenticated"))
    permissions = property(itemgetter("permissions"))

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The user has no {name}, only {', '.join(self)}.")
        return self[name]


def user_of(run: Run) -> RunUser:
    """Any account can name any person, so the identity starts with the account."""
    account, person = run.started_by.username, run.on_behalf_of
    names = [account] if person in ("", account) else [account, person]
    return _user(":".join(map(_as_label, names)), account, person)


def is_anothers_identity(user_id: Any, account: User) -> bool:
    """A bare name may be a customer's own id, unless an application has it."""
    label, for_a_person, _ = user_id.partition(":") if isinstance(user_id, str) else ("", "", "")
    name = unquote(label.replace("~", "%"))
    if not name or name == account.username or not name.isprintable():
        return False
    other = User.objects.filter(username=name).first()
    return other is not None and bool(for_a_person or not other.can_read)


def user_while_loading() -> RunUser:
    """Factories call `ensure_user()` whatever they are called for. No account has this identity."""
    return _user(":loading", "", "")


def _user(identity: str, account: str, person: str) -> RunUser:
    return RunUser(
        identity=identity,
        display_name=person or account,
        is_authenticated=bool(account),
        permissions=[],
        account=account,
        on_behalf_of=person or None,
    )


def _as_label(name: str) -> str:
    """Fit for a store's namespace, which takes no period, and in Deep Agents no percent sign."""
    escaped = quote(name, safe="@+").replace("~", "%7E").replace(".", "%2E")
    return escaped.replace("%", "~")
