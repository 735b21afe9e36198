"""Read a request's body before any thread is spent on it."""

from django.conf import settings
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from approvals.core.errors import BodyTooLarge


def with_whole_body(app: ASGIApp) -> ASGIApp:
    """Django also needs its length, which a body that is sent in chunks does not state."""

    async def buffered(scope: Scope, receive: Receive, send: Send) -> None:
        limit, body = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, bytearray()
        try:
            async for chunk in Request(scope, receive).stream():
                body += chunk
                # Django explains a large body on the page that sent it. This stops an absurd one.
                if len(body) > 4 * limit:
                    return await JSONResponse(BodyTooLarge().to_json(), 413)(scope, receive, send)
        except ClientDisconnect:
            return None
        # In WSGI, X_Forwarded_Proto would pass for the proxy's X-Forwarded-Proto.
        headers = [(n, v) for n, v in scope["headers"] if n != b"content-length" and b"_" not in n]
        headers.append((b"content-length", b"%d" % len(body)))
        unread = [{"type": "http.request", "body": bytes(body)}]
        body.clear()

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await app({**scope, "headers": headers}, replay, send)

    return buffered
