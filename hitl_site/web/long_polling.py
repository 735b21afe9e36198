"""`GET /api/v1/actions/{id}?wait=`: ask Django, wait while it says pending, and ask again."""

import asyncio
import json
import re
import time
from uuid import UUID

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from approvals.core.waiting import UNDECIDED, Watcher

_ACTION = re.compile(r"/api/v1/actions/[^/]+")


def with_long_polling(django: ASGIApp, watcher: Watcher) -> ASGIApp:
    async def polling(scope: Scope, receive: Receive, send: Send) -> None:
        is_for_an_action = scope["method"] == "GET" and _ACTION.fullmatch(scope["path"])
        wait = is_for_an_action and QueryParams(scope["query_string"]).get("wait")
        if not wait:
            return await django(scope, receive, send)
        began, reply = time.monotonic(), await _reply_of(django, scope)
        # Only after a 200 is `wait` known to be a number within the limit.
        while (pending := _pending_id(reply)) and not watcher.is_stopping:
            if (left := began + float(wait) - time.monotonic()) <= 0:
                break
            waiting = asyncio.create_task(watcher.wait_while(UNDECIDED, (pending,), left))
            leaving = asyncio.create_task(_until_disconnect(receive))
            done, (*others,) = await asyncio.wait([waiting, leaving], return_when="FIRST_COMPLETED")
            for task in others:
                task.cancel()
            if leaving in done:
                return None
            reply = await _reply_of(django, scope)
        for message in reply:
            await send(message)
        return None

    return polling


async def _reply_of(django: ASGIApp, scope: Scope) -> list[Message]:
    reply: list[Message] = []

    async def no_body() -> Message:
        return {"type": "http.request"}

    async def keep(message: Message) -> None:
        reply.append(message)

    await django(scope, no_body, keep)
    return reply


def _pending_id(reply: list[Message]) -> UUID | None:
    if reply[0]["status"] != 200:
        return None
    action = json.loads(b"".join(message["body"] for message in reply[1:]))
    return UUID(action["id"]) if action["status"] == "pending" else None


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
