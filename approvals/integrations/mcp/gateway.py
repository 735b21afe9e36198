"""The ASGI application at `/mcp/NAME`: check the caller, and hand the request to the SDK."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

import mcp_types as types
from django.conf import settings
from django.db import Error
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette.sse import AppStatus
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from approvals.core.errors import Forbidden, NotFound, Refusal, UnknownCaller
from approvals.core.headers import bearer_token, check_address
from approvals.core.outages import refusal_for
from approvals.core.policies import active_policy
from approvals.core.visibility import why_not_use
from approvals.core.waiting import Watcher, in_thread
from approvals.encryption import MissingKey
from approvals.integrations.mcp import definitions
from approvals.integrations.mcp.callers import Caller
from approvals.integrations.mcp.endpoint import CALLER, Endpoint
from approvals.integrations.mcp.servers import Server
from approvals.integrations.mcp.tool_calls import ToolCalls
from approvals.integrations.mcp.upstream import Unreachable, Upstream, Upstreams
from approvals.models import User
from approvals.policy.vocabulary import fold

logger = logging.getLogger(__name__)


class Gateway:
    def __init__(
        self, servers: Sequence[Server], watcher: Watcher, account_for: Callable[[str], User | None]
    ) -> None:
        self.account_for, self.tool_calls = account_for, ToolCalls(watcher)
        self.endpoints = {fold(s.name): Endpoint(Upstreams(s), self.tool_calls) for s in servers}
        self.managers = {
            name: StreamableHTTPSessionManager(
                endpoint.server,
                stateless=True,
                max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
            )
            for name, endpoint in self.endpoints.items()
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        AppStatus.enable_automatic_graceful_drain = False  # it would cut off a running tool's reply
        async with AsyncExitStack() as stack:
            for name, manager in self.managers.items():
                await stack.enter_async_context(manager.run())
                stack.push_async_callback(self.endpoints[name].upstreams.close)
            for work in (self._list_all_tools(), self.tool_calls.keep_renewing()):
                stack.callback(asyncio.create_task(work).cancel)
            stack.push_async_callback(self.tool_calls.finish)
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = fold(scope["path"].removeprefix("/mcp/").removesuffix("/"))
        check = partial(self._checked_account, name, Headers(scope=scope))
        try:
            caller = Caller(scope, receive, send, check, await in_thread(check))
        except Refusal as refusal:
            return await _reply_to(refusal)(scope, receive, send)
        except (Error, MissingKey) as error:
            logger.error("The gateway cannot use the database: %s", error)
            return await _reply_to(await in_thread(refusal_for, error))(scope, receive, send)

        async def receive_noting() -> Message:
            message = await caller.receive()
            if b"notifications/cancelled" in (body := message.get("body", b""))[:1_000]:
                await self.endpoints[name].note_cancellation(caller, body)
            return message

        try:
            manager = self.managers[name]
            await manager.handle_request({**scope, CALLER: caller}, receive_noting, caller.send)
        finally:
            if caller.after_reply:
                await caller.after_reply(caller.has_reply)

    def _checked_account(self, name: str, headers: Headers) -> User:
        # The protocol asks for this, so that a web page cannot reach a gateway on localhost.
        check_address(headers, *(urlsplit(origin).netloc for origin in headers.getlist("origin")))
        if (account := self.account_for(bearer_token(headers))) is None:
            raise UnknownCaller
        if name not in self.endpoints:
            raise NotFound("HITL_MCP_SERVERS lists no server of this name.")
        server = self.endpoints[name].name
        if refusal := why_not_use(account, server, active_policy()):
            raise Forbidden(refusal)
        return account

    async def _list_all_tools(self) -> None:
        """So that they show in admin before any client has come."""
        upstreams = [endpoint.upstreams.first for endpoint in self.endpoints.values()]
        with suppress(Error):
            await in_thread(definitions.note_servers, [upstream.name for upstream in upstreams])
        await asyncio.gather(*map(_list_once_started, upstreams))


async def _list_once_started(upstream: Upstream) -> None:
    while not upstream.tools:
        with suppress(Unreachable, Error):
            await upstream.list_tools()
        if not upstream.is_starting:
            return


def _reply_to(refusal: Refusal) -> JSONResponse:
    error = {"code": types.INVALID_REQUEST, "message": str(refusal)}
    body = {"jsonrpc": "2.0", "id": None, "error": error}
    return JSONResponse(body, refusal.status, refusal.headers)
