import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

import requests
from django.utils.http import parse_http_date_safe

from approvals.values.context_variables import set_to

TIMEOUT_SECONDS = 10
LONGEST_RETRY_AFTER = timedelta(hours=12)
_OVERLOADED = (429, 502, 503, 504)

_withheld: ContextVar[list[str]] = ContextVar("withheld")


class Undelivered(Exception):
    """Its text is shown and logged, so it is in our own words: libraries quote the URL."""


class Refused(Undelivered):
    """For good, so it is not tried again."""


class Gone(Refused):
    """The destination wants no more messages at all."""


class Overloaded(Undelivered):
    """Everything for this destination must wait."""

    def __init__(self, problem: str, wait: timedelta | None) -> None:
        super().__init__(problem)
        self.wait = wait


class BadAddress(ValueError):
    """The same, for a URL that an admin typed."""


def failure_in(reply: requests.Response) -> Undelivered | None:
    """Reads the status as Standard Webhooks does."""
    status = reply.status_code
    if 200 <= status < 300:
        return None
    if status == 410:
        return Gone("It answered with status 410, which means that it wants no more messages.")
    hint = " Redirects are not followed, so use the final address." if 300 <= status < 400 else ""
    problem = f"It answered with status {status}.{hint}"
    wait = wait_in(reply.headers.get("Retry-After", "").strip())
    return Overloaded(problem, wait) if wait or status in _OVERLOADED else Undelivered(problem)


def wait_in(retry_after: str) -> timedelta | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        seconds = float(retry_after)
    else:
        seconds = (parse_http_date_safe(retry_after) or 0) - time.time()
    longest = LONGEST_RETRY_AFTER.total_seconds()
    return timedelta(seconds=min(max(seconds, 1), longest)) if seconds > 0 else None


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
