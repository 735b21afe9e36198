"""One connection to an upstream server: a process of ours, or a session over HTTP."""

import asyncio
import json
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import Context
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from approvals.integrations.mcp.servers import Server
from approvals.values.text import one_line

LONGEST_START_SECONDS = 120  # npx may have to download the server first
LARGEST_EVENT = 64 * 2**20
LONGEST_LOG_LINE = 10_000

logger = logging.getLogger(__name__)


class Refused(httpx2.TransportError):
    """The server turned a tool call away before running it."""


class Connection:
    """A task of its own holds it open, since the SDK's client must end where it began."""

    def __init__(self, server: Server) -> None:
        self.server, self.users, self.is_retired = server, 0, False
        self.last_words = ""  # a process's latest line of stderr, or the latest HTTP error
        self._client: Client | None = None
        self._failure: Exception = ConnectionError("The connection has closed")
        self._settled, self._unwanted = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._hold_open(), context=Context())

    @property
    def is_starting(self) -> bool:
        return not self._settled.is_set()

    @asynccontextmanager
    async def used(self) -> AsyncIterator[Client]:
        self.users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._failure
            yield self._client
        finally:
            self.users -= 1
            if self.is_retired:
                self.retire()

    def retire(self) -> None:
        """It closes once the tools that are running have ended."""
        self.is_retired = True
        if not self.users:
            self._unwanted.set()

    async def _hold_open(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = await self._new_client(stack)
                async with asyncio.timeout(LONGEST_START_SECONDS) as starting, client:
                    starting.reschedule(None)
                    self._client = client
                    self._settled.set()
                    await self._unwanted.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self._failure = error
        finally:
            self._client, self.is_retired = None, True
            self._settled.set()

    async def _new_client(self, stack: AsyncExitStack) -> Client:
        server = self.server
        if server.url:
            http = httpx2.AsyncClient(
                headers=server.headers,
                timeout=httpx2.Timeout(None, connect=10),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [self._note_refusal]},
            )
            transport = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=LARGEST_EVENT,
                keep_open_on_network_error=True,
            )
        else:
            # The SDK adds only PATH, HOME and the like, so the site's own keys stay here.
            process = server.model_dump(include={"command", "args", "env", "cwd"})
            errors = stack.enter_context(self._logged_stderr())
            transport = stdio_client(StdioServerParameters(**process), errors)
        about = Implementation(name="hitl-review", version="1")
        return Client(transport, client_info=about, cache=None, validate_tool_results=False)

    async def _note_refusal(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":  # the SDK's errors leave the status out
            self.last_words = f"HTTP status {response.status_code}" if response.is_error else ""
        # A server's other errors may come after the tool has had its effect.
        if response.status_code in (401, 403, 429) and _is_tool_call(response.request):
            status = f"{response.status_code} {response.reason_phrase}"
            raise Refused(f"The MCP server {self.server.name} refused the gateway: HTTP {status}.")

    @contextmanager
    def _logged_stderr(self) -> Iterator[TextIO]:
        reading, writing = os.pipe()
        threading.Thread(target=self._log, args=[reading], name="mcp-stderr", daemon=True).start()
        with os.fdopen(writing, "w") as pipe:
            yield pipe

    def _log(self, reading: int) -> None:
        with os.fdopen(reading, errors="replace") as pipe:
            while line := pipe.readline(LONGEST_LOG_LINE):
                if line := self.server.without_credentials(line.strip()):
                    self.last_words = one_line(line, 300)
                    logger.info("%s: %s", self.server.name, line)


def _is_tool_call(request: httpx2.Request) -> bool:
    return request.method == "POST" and json.loads(request.content).get("method") == "tools/call"
