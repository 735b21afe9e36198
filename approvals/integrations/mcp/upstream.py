"""Ask an upstream server. Each account has a connection of its own in each web process."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

import mcp_types as types
from django.conf import settings
from django.db import Error
from mcp import Client, MCPError
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import BaseModel, ValidationError

from approvals.core.waiting import in_thread
from approvals.integrations.mcp import definitions
from approvals.integrations.mcp.connection import Connection, Refused
from approvals.integrations.mcp.servers import Server
from approvals.models import User
from approvals.values.changes import problem_in
from approvals.values.text import one_line

T = TypeVar("T")
Tools = dict[str, dict[str, Any]]

LARGEST_REPLY = 8 * 2**20
MOST_TOOLS = 2_000
# The SDK makes these errors up when no reply comes, or none that it can read.
_NO_REPLY_CODES = (types.PARSE_ERROR, types.INVALID_REQUEST)
_NO_REPLY_TEXTS = ("SSE stream ", "Connection closed", "Server returned an error response")

logger = logging.getLogger(__name__)


class Unreachable(Exception):
    """The server gave no usable reply. The text is fit for a model."""


class TooLarge(Exception):
    def __init__(self, size: int) -> None:
        limit = f"{LARGEST_REPLY >> 20} MB"
        super().__init__(f"It has {size / 2**20:,.1f} MB, and the gateway passes up to {limit}.")


class Upstream:
    def __init__(self, server: Server) -> None:
        self.server, self.name = server, server.name
        self.tools: Tools = {}  # as last listed
        self._connection: Connection | None = None
        self._listing: asyncio.Task[Tools] | None = None
        self._holders: set[asyncio.Task[None]] = set()
        self._problem: str | None = None  # as admin shows it

    @property
    def is_starting(self) -> bool:
        return self._connection is not None and self._connection.is_starting

    async def ask(self, question: Callable[[Client], Awaitable[T]]) -> T:
        """For what is safe to repeat: it asks again if the server has gone since it last spoke."""
        seconds, connection = settings.HITL_MCP_ANSWER_SECONDS, self._connect()
        try:
            async with asyncio.timeout(seconds):
                if not connection.is_starting:
                    with suppress(Unreachable):
                        return await self._ask(connection, question)
                    connection = self._connect()
                return await self._ask(connection, question)
        except TimeoutError:
            # One that is busy with a tool may just be serving one request at a time.
            if connection.users and not connection.is_starting:
                problem = f"did not answer in {seconds} seconds, and is busy with other requests"
                raise Unreachable(f"The MCP server {self.name} {problem}.") from None
            if not connection.is_starting:
                connection.retire()
            state = "is still starting after" if connection.is_starting else "did not answer in"
            problem = f"{state} {seconds} seconds"
        except Unreachable as error:
            problem = str(error)
        await self._note(f"It {problem}. {connection.last_words}".strip())
        raise Unreachable(f"The MCP server {self.name} {problem}.")

    async def list_tools(self) -> Tools:
        """Callers that come at the same moment share one request."""
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list_tools(), context=Context())
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listing)

    async def call_tool(self, tool: str, args: Any, on_progress: ProgressFnT) -> BaseModel:
        """Sends it once. After `Unreachable`, nobody knows whether it ran."""

        async def call(client: Client) -> BaseModel:
            return await client.session.call_tool(
                tool, args, progress_callback=on_progress, allow_input_required=True
            )

        seconds = settings.HITL_MCP_TOOL_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await self._ask(self._connect(), call)
        except TimeoutError:
            problem = f"did not answer in {seconds} seconds"
        except Unreachable as error:
            problem = str(error)
        raise Unreachable(f"The MCP server {self.name} {problem}.")

    def passed_on(self, reply: BaseModel) -> dict[str, Any]:
        plain = reply.model_dump(mode="json", by_alias=True, exclude_none=True)
        if (size := len(json.dumps(plain, ensure_ascii=False).encode())) > LARGEST_REPLY:
            raise TooLarge(size)
        return dict(self.server.without_credentials(plain))

    async def close(self) -> None:
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.is_retired:
            self._connection = Connection(self.server)
            self._holders.add(self._connection.task)
            self._connection.task.add_done_callback(self._holders.discard)
        return self._connection

    async def _ask(self, connection: Connection, question: Callable[[Client], Awaitable[T]]) -> T:
        is_open = False
        try:
            async with connection.used() as client:
                is_open = True
                return await question(client)
        except MCPError as error:
            if isinstance(error.__cause__, Refused):
                raise error.__cause__ from None
            if is_open and _is_the_servers_own(error):
                cleared = self.server.without_credentials([error.message, error.data])
                raise MCPError(error.code, *cleared) from None
            cause = "closed the connection, or sent no usable reply"
        except ValidationError as error:
            connection.last_words = one_line(problem_in(error.errors()[0]), 300)
            cause = "sent a reply that does not fit the protocol"
        except Exception as error:  # the text may hold its address, so only admins see that
            connection.last_words = one_line(self.server.without_credentials(str(error)), 300)
            cause = "broke off"
        connection.retire()
        failed = "could not be reached" if self.server.url else "could not be started"
        raise Unreachable(cause if is_open else failed)

    async def _list_tools(self) -> Tools:
        try:
            found = await self.ask(_all_tools)
            cleared = zip(self.passed_on(found)["tools"], found.tools, strict=True)
        except (MCPError, TooLarge) as error:
            await self._note(problem := f"Its tools could not be listed. {error}")
            raise Unreachable(f"The MCP server {self.name} cannot be used. {problem}") from None
        listed = {real.name: tool | {"name": real.name} for tool, real in cleared}
        tools = {name: tool for name, tool in listed.items() if definitions.is_nameable(name)}
        if tools != self.tools or self._problem != "":
            for name in listed.keys() - tools.keys():
                logger.warning("%s: no policy can name the tool %.200r.", self.name, name)
            await in_thread(definitions.note_tools, self.name, tools)
            self.tools, self._problem = tools, ""
        return tools

    async def _note(self, problem: str) -> None:
        if problem != self._problem:
            logger.warning("The MCP server %s cannot be used. %s", self.name, problem)
            with suppress(Error):
                await in_thread(definitions.note_problem, self.name, problem)
                self._problem = problem


class Upstreams:
    """A server may keep state between calls, as a browser does, so accounts do not share one."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.first = Upstream(
            server
        )  # it lists the tools on starting, and goes to the first caller
        self._by_account: dict[int, Upstream] = {}

    def of(self, account: User) -> Upstream:
        if account.pk not in self._by_account:
            self._by_account[account.pk] = Upstream(self.server) if self._by_account else self.first
        return self._by_account[account.pk]

    def schema_of(self, tool: str) -> Any:
        lists = (upstream.tools for upstream in (self.first, *self._by_account.values()))
        return next((tools[tool]["inputSchema"] for tools in lists if tool in tools), None)

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in {self.first, *self._by_account.values()}))


def _is_the_servers_own(error: MCPError) -> bool:
    is_made_up = error.code in _NO_REPLY_CODES or error.message.startswith(_NO_REPLY_TEXTS)
    return not (is_made_up or isinstance(error, ConnectionClosedError))


async def _all_tools(client: Client) -> types.ListToolsResult:
    tools, cursor = list[types.Tool](), None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MOST_TOOLS:
            raise MCPError(types.INTERNAL_ERROR, f"It has more than {MOST_TOOLS:,}.")
        if not (cursor := page.next_cursor):
            break
    return types.ListToolsResult(tools=tools)
