"""Carries out the steps of `protocol`, with blocking calls or under asyncio."""

import asyncio
import logging
import os
import re
import ssl
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import httpx

CONNECT_SECONDS = 5

T = TypeVar("T")
logger = logging.getLogger("hitl_client")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = None
    key: str | None = None
    seconds: float = 30


# Each step is a request, which gets its reply, or a number of seconds to sleep.
Steps = Generator[Request | float, httpx.Response | httpx.RequestError | None, T]


class Site:
    def __init__(self, url: str | None, token: str | None) -> None:
        self.url = _address(_setting(url, "HITL_URL", "the site's address"))
        self._token = _setting(token, "HITL_TOKEN", "an API token").removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]+", self._token):  # httpx would quote it in its own error
            raise ValueError("The token has a space or a character that is not ASCII.")

    def without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]")

    def run(self, steps: Steps[T], check: Callable[[], None] = lambda: None) -> T:
        """`check` is called after each step, and raises to stop."""
        with httpx.Client(verify=_certificates()) as http:
            reply: httpx.Response | httpx.RequestError | None = None
            while True:
                try:
                    step, reply = steps.send(reply), None
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                if isinstance(step, Request):
                    try:
                        reply = http.request(**self._options(step))
                    except httpx.RequestError as error:
                        reply = error
                else:
                    time.sleep(step)
                check()

    async def arun(self, steps: Steps[T]) -> T:
        # Connections belong to one event loop, so none is kept for the next call.
        async with httpx.AsyncClient(verify=_certificates()) as http:
            reply: httpx.Response | httpx.RequestError | None = None
            while True:
                try:
                    step, reply = steps.send(reply), None
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
                if isinstance(step, Request):
                    try:
                        reply = await http.request(**self._options(step))
                    except httpx.RequestError as error:
                        reply = error
                else:
                    await asyncio.sleep(step)

    def start(self, steps: Steps[None], what: str) -> threading.Event:
        """In a thread, which no cancellation reaches. The event is set when it ends."""
        ended = threading.Event()

        def work() -> None:
            try:
                self.run(steps)
            except Exception as error:
                logger.warning("Could not %s. %s", what, error)
            finally:
                ended.set()

        try:
            threading.Thread(target=work, name="hitl-client", daemon=False).start()
        except RuntimeError:  # the interpreter is exiting
            work()
        return ended

    def _options(self, request: Request) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        return {
            "method": request.method,
            "url": f"{self.url}/api/v1{request.path}",
            "content": request.body,
            "headers": headers | ({"Idempotency-Key": request.key} if request.key else {}),
            "timeout": httpx.Timeout(request.seconds, connect=CONNECT_SECONDS),
        }


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them is the slow part of making a client."""
    return httpx.create_ssl_context()


def _setting(given: str | None, variable: str, what: str) -> str:
    if value := (os.environ.get(variable, "") if given is None else given).strip():
        return value
    raise ValueError(f"HITL Review needs {what}. Set {variable}, or pass it to Client.")


def _address(typed: str) -> str:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(typed)
        has_more = url.userinfo or url.query or url.fragment
        if url.scheme in ("http", "https") and url.host and not has_more:
            return typed.rstrip("/").removesuffix("/api/v1").rstrip("/")
    # What was typed is left out: it may be the token, in the wrong place.
    raise ValueError(
        "The site's address must look like https://review.example.com, with no login or query."
    )
