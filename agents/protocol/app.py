"""The ASGI application at `/langgraph`."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from importlib.metadata import version

from django.conf import settings
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agents.protocol.routing import Call, CutOff, Reply, as_json
from agents.protocol.table import routes
from approvals.accounts.users import user_for_token
from approvals.api.rate_limit import count_request
from approvals.core.errors import Forbidden, UnknownCaller
from approvals.core.headers import bearer_token, check_address
from approvals.core.visibility import READ_ONLY
from approvals.core.waiting import Watcher, in_thread
from approvals.models import User

PREFIX = "/langgraph"
# Chat pages ask for these before they have a key.
_OPEN = {
    "/ok": as_json({"ok": True}),
    "/info": as_json({"version": version("hitl-review"), "flags": {"crons": False}}),
}

logger = logging.getLogger(__name__)


def protocol_app(watcher: Watcher, check_site: Callable[[], None]) -> ASGIApp:
    def admit(headers: Headers) -> None:
        check_site()
        count_request(_token_in(headers))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), _below_prefix(scope["path"])
        if request.method == "GET" and path in _OPEN:
            reply = Reply(_OPEN[path])
        else:
            sent = (request.query_params, headers := request.headers, await request.body())
            checks = partial(_caller, headers), partial(admit, headers)
            reply = await in_thread(
                routes.answer, Call(request.method, path, *sent, watcher, *checks)
            )
        if isinstance(reply.content, bytes):
            await Response(reply.content, reply.status, reply.headers)(scope, receive, send)
        else:
            await _send_as_it_comes(reply, reply.content, receive, send)

    return _Cors(
        app,
        allow_origins=settings.HITL_CORS_ORIGINS,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Location", "Content-Location", "Retry-After"],
    )


class _Cors(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        """The page is told only that it could not connect."""
        if not self.is_allowed_origin(origin := request_headers["origin"]):
            logger.warning("A page at %.200r was refused. HITL_CORS_ORIGINS can allow it.", origin)
        return super().preflight_response(request_headers)


def _below_prefix(path: str) -> str:
    return "/" + path.removeprefix(PREFIX).strip("/")


def _token_in(headers: Headers) -> str:
    return headers.get("x-api-key", "").strip() or bearer_token(headers)


def _caller(headers: Headers) -> User:
    check_address(headers)
    if user := user_for_token(_token_in(headers)):
        if user.is_auditor:  # who has no threads to read
            raise Forbidden(f"{READ_ONLY} Read runs at /api/v1/runs.")
        return user
    raise UnknownCaller("Send one of this site's API tokens as the API key (`x-api-key`).")


async def _send_as_it_comes(
    reply: Reply, parts: AsyncGenerator[bytes, None], receive: Receive, send: Send
) -> None:
    async def send_all() -> None:
        headers = [(name.lower().encode(), value.encode()) for name, value in reply.headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        async with aclosing(parts):
            with suppress(CutOff):  # the server then drops the connection
                async for part in parts:
                    await send({"type": "http.response.body", "body": part, "more_body": True})
                await send({"type": "http.response.body"})

    # The body has been read, so all that is left to hear is that the client has gone.
    sending, leaving = asyncio.ensure_future(send_all()), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        if sending.done():
            sending.result()
        elif reply.on_disconnect:
            await in_thread(reply.on_disconnect)
    finally:
        sending.cancel()
        leaving.cancel()
