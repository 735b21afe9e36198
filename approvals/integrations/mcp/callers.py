"""One HTTP request to the gateway: whose it is, and whether its reply got out."""

import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from uuid import uuid4

from django.conf import settings
from django.utils import timezone
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from approvals.core.errors import Invalid
from approvals.core.headers import header_text
from approvals.core.waiting import in_thread
from approvals.models import User

SESSION_ID = "mcp-session-id"
LONGEST_WAIT_SECONDS = 600
# Version 1 of the Python SDK gives up on a request with no cancellation, and leaves its stream
# open. Under OpenAI Agents it does so after 5 seconds, so it is answered sooner, and a session's
# id says whether it is such a client's.
SILENT, SILENT_WAIT_SECONDS, SILENT_GRACE_SECONDS = "silent-", 3, 1.5
_DEFAULT_CLIENT = re.compile(rb'"clientInfo": ?\{"name": ?"mcp"')


class Caller:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, check: Callable[[], User], account: User
    ) -> None:
        self._receive, self._send, self._check, self.account = receive, send, check, account
        self.headers, self.arrived_at = Headers(scope=scope), timezone.now()
        self._began = time.monotonic()
        self._is_disconnected = self.has_reply = False
        self._is_silent = self.header(SESSION_ID).startswith(SILENT)
        self._wait = self._seconds_to_wait()
        # Set just before a result is returned. It is told whether that was sent.
        self.after_reply: Callable[[bool], Awaitable[None]] | None = None
        revision = self.headers.get("mcp-protocol-version")  # the later ones have no sessions
        has_sessions = revision is None or revision in HANDSHAKE_PROTOCOL_VERSIONS
        self.is_new_session = has_sessions and SESSION_ID not in self.headers

    @property
    def seconds_left(self) -> float:
        """Until it is told to call again."""
        return self._began + self._wait - time.monotonic()

    @property
    def may_have_left(self) -> bool:
        is_late = self._is_silent and self.seconds_left < -SILENT_GRACE_SECONDS
        return self._is_disconnected or is_late

    async def check_again(self) -> None:
        """Its token or its place in the policy may have gone while it waited."""
        await in_thread(self._check)

    def header(self, name: str) -> str:
        return header_text(self.headers, name)

    def request_named(self, server: str, request_id: object) -> str:
        """How a cancellation and its request find each other."""
        named = (self.account.pk, server, self.header(SESSION_ID), str(request_id))
        return hashlib.sha256(ascii(named).encode()).hexdigest()

    async def receive(self) -> Message:
        message = await self._receive()
        self._is_disconnected |= message["type"] == "http.disconnect"
        if self.is_new_session and self.header("user-agent").startswith("python-httpx/"):
            self._is_silent |= bool(_DEFAULT_CLIENT.search(message.get("body", b"")))
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start" and self.is_new_session:
            # The SDK's own sessions end with the process, and only that process knows them.
            MutableHeaders(scope=message)[SESSION_ID] = SILENT * self._is_silent + uuid4().hex
        await self._send(message)
        start = message.get("body", b"")[:100]
        is_a_reply = b'"jsonrpc"' in start and b'"notifications/progress"' not in start
        self.has_reply |= bool(self.after_reply and is_a_reply and not self.may_have_left)

    def _seconds_to_wait(self) -> float:
        if not (stated := self.header("hitl-wait")):
            return SILENT_WAIT_SECONDS if self._is_silent else settings.HITL_MCP_HOLD_SECONDS
        if re.fullmatch("[0-9]{1,3}", stated) and 1 <= int(stated) <= LONGEST_WAIT_SECONDS:
            return int(stated)
        raise Invalid({"HITL-Wait": f"Give whole seconds, from 1 to {LONGEST_WAIT_SECONDS}."})
