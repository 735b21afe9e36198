"""What `hitl serve` serves: Django on a few threads, and the routes that wait or stream."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, cast

from a2wsgi import WSGIMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from hitl_site import wsgi

# isort: split
# These need Django to be set up.
from agents.protocol.app import PREFIX, protocol_app
from approvals.core.waiting import Watcher
from hitl_site.restores.guard import check_at_start
from hitl_site.web.bodies import with_whole_body
from hitl_site.web.gateway import load_gateway
from hitl_site.web.long_polling import with_long_polling

WEB_THREADS = 8

_watcher = Watcher()
_gateway = load_gateway(_watcher)
_protocol = with_whole_body(protocol_app(_watcher, check_at_start))
# Django's own ASGI handler would start a thread for each request, and read a whole export first.
_django = cast(ASGIApp, WSGIMiddleware(cast(Any, wsgi.application), workers=WEB_THREADS))
_pages_and_api = with_whole_body(with_long_polling(_django, _watcher))


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await Router(lifespan=_running).lifespan(scope, receive, send)
    elif _gateway and scope["path"].startswith("/mcp/"):
        await _gateway(scope, receive, send)
    elif f"{scope['path']}/".startswith(f"{PREFIX}/"):
        await _protocol(scope, receive, send)
    else:
        await _pages_and_api(scope, receive, send)


@asynccontextmanager
async def _running(_: object) -> AsyncIterator[None]:
    _before_stopping(partial(asyncio.get_running_loop().call_soon_threadsafe, _stop_waiting))
    async with _gateway.running() if _gateway else nullcontext():
        yield


def _stop_waiting() -> None:
    # Streams are cut off on purpose, since that makes their clients connect again.
    logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing" not in str(line))
    _watcher.stop()


def _before_stopping(act: Callable[[], object]) -> None:
    """ASGI announces a stop only once every request has ended, and ours would wait it out."""

    def handle(servers_own: Any, *signalled: Any) -> None:
        act()
        servers_own(*signalled)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(handle, signal.getsignal(number)))
