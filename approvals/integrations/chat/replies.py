"""See the HTTP replies that Apprise gets. It returns only whether all went well."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partialmethod
from typing import Any

import requests

from approvals.integrations.transport import Overloaded, failure_in
from approvals.values.context_variables import set_to

_replies: ContextVar[list[requests.Response]] = ContextVar("replies")


@contextmanager
def replies_to(notifier: object) -> Iterator[list[requests.Response]]:
    """Apprise takes no session or hook, so the service's module is given another `requests`."""
    vars(sys.modules[type(notifier).__module__])["requests"] = _RecordingRequests()
    with set_to(_replies, []):
        yield _replies.get()


class _RecordingRequests:
    def __getattr__(self, name: str) -> Any:
        return getattr(requests, name)

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        if (replies := _replies.get(None)) is None:  # an agent's own use of Apprise
            return requests.request(method, url, **options)
        _stop_if_overloaded(replies)
        replies.append(requests.request(method, url, **options))
        _stop_if_overloaded(replies)
        return replies[-1]

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")


def _stop_if_overloaded(replies: list[requests.Response]) -> None:
    """Apprise would go on to the URL's next recipient, or for Discord, sleep without a limit."""
    if replies and isinstance(failure_in(replies[-1]), Overloaded):
        raise requests.ConnectionError
