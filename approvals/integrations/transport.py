import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from approvals.values.context_variables import set_to

TIMEOUT_SECONDS = 10

_withheld: ContextVar[list[str]] = ContextVar("withheld")


class Undelivered(Exception):
    """Its text is shown and logged, so it is in our own words: libraries quote the URL."""


class BadAddress(ValueError):
    """The same, for a URL that an admin typed."""


def refusal(status: int) -> Undelivered:
    hint = " Redirects are not followed, so use the final address." if 300 <= status < 400 else ""
    return Undelivered(f"It answered with status {status}.{hint}")


@contextmanager
def logs_withheld() -> Iterator[list[str]]:
    """Collects, instead of logging, what the HTTP libraries say in this thread."""
    with set_to(_withheld, []):
        yield _withheld.get()


def _may_be_logged(record: logging.LogRecord) -> bool:
    if (withheld := _withheld.get(None)) is not None:
        withheld.append(record.getMessage())
    return withheld is None


for _name in ("apprise", "urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).addFilter(_may_be_logged)
