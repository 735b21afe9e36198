"""Let `get_client()` inside a graph reach this site, with an application's rights and no more."""

from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from uuid import UUID

import httpx
from starlette.datastructures import QueryParams

from agents.internals.sdk_clients import use_transport
from agents.protocol.routing import Call, CutOff, Reply
from agents.protocol.table import routes
from approvals.api.rate_limit import count_request
from approvals.core.errors import UnknownCaller
from approvals.core.headers import ON_BEHALF_OF
from approvals.core.log_context import current_run_id
from approvals.core.visibility import as_application
from approvals.core.waiting import Watcher, in_thread
from approvals.models import Run, User


def route_clients_here() -> None:
    """Call before any agent is imported, since it may make its client then."""
    use_transport(_Transport)


class _Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        query, body = QueryParams(request.url.query), await request.aread()
        call = partial(Call, request.method, request.url.path, query, body=body, watcher=Watcher())
        reply = await in_thread(_answer, call, dict(request.headers), current_run_id())
        if isinstance(reply.content, bytes):
            return httpx.Response(reply.status, headers=reply.headers, content=reply.content)
        return httpx.Response(reply.status, headers=reply.headers, stream=_Parts(reply.content))


class _Parts(httpx.AsyncByteStream):
    def __init__(self, parts: AsyncGenerator[bytes, None]) -> None:
        self.parts = parts

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for part in self.parts:
                yield part
        except CutOff as error:
            raise httpx.ReadError("The review site's reply was cut off.") from error

    async def aclose(self) -> None:
        await self.parts.aclose()


def _answer(call: "partial[Call]", headers: dict[str, str], run_id: UUID | None) -> Reply:
    def find_user() -> User:
        runs = Run.objects.filter(started_by__is_active=True).select_related("started_by")
        run = run_id and runs.only("on_behalf_of", "started_by").filter(pk=run_id).first()
        if not run:
            raise UnknownCaller("get_client() works only inside a run of an active account.")
        headers.pop(ON_BEHALF_OF, None)  # a graph cannot name someone else
        if run.on_behalf_of:
            headers[ON_BEHALF_OF] = run.on_behalf_of.encode().decode("latin-1")
        return as_application(run.started_by)

    admit = partial(count_request, f"run {run_id}")
    return routes.answer(call(headers=headers, find_user=find_user, admit=admit))
