"""One HTTP request to the gateway: whose it is, and whether its reply got out."""

import hashlib
from collections.abc import Awaitable, Callable
from uuid import uuid4

from django.utils import timezone
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from approvals.core.actions.waiting import in_thread
from approvals.models import User

SESSION_ID = "mcp-session-id"


class Caller:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, check: Callable[[], User], account: User
    ) -> None:
        self._receive, self._send, self._check, self.account = receive, send, check, account
        self.headers, self.arrived_at = Headers(scope=scope), timezone.now()
        self.has_left = self.has_reply = False
        # Set just before a result is returned. It is told whether that was sent.
        self.after_reply: Callable[[bool], Awaitable[None]] | None = None
        revision = self.headers.get("mcp-protocol-version")  # the later ones have no sessions
        has_sessions = revision is None or revision in HANDSHAKE_PROTOCOL_VERSIONS
        self.is_new_session = has_sessions and SESSION_ID not in self.headers

    async def check_again(self) -> None:
        """Its token or its place in the policy may have gone while it waited."""
        await in_thread(self._check)

    def header(self, name: str) -> str:
        """Starlette reads a header as Latin-1, and a person's name comes as UTF-8."""
        return self.headers.get(name, "").encode("latin-1").decode(errors="replace").strip()

    def request_named(self, server: str, request_id: object) -> str:
        """How a cancellation and its request find each other."""
        named = (self.account.pk, server, self.header(SESSION_ID), str(request_id))
        return hashlib.sha256(ascii(named).encode()).hexdigest()

    async def receive(self) -> Message:
        message = await self._receive()
        self.has_left |= message["type"] == "http.disconnect"
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start" and self.is_new_session:
            # The SDK's own sessions end with the process, and only that process knows them.
            MutableHeaders(scope=message)[SESSION_ID] = uuid4().hex
        await self._send(message)
        start = message.get("body", b"")[:100]
        is_a_reply = b'"jsonrpc"' in start and b'"notifications/progress"' not in start
        self.has_reply |= bool(self.after_reply and is_a_reply and not self.has_left)
