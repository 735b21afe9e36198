"""Take a request to its route. Both the web server and a graph's own client come through here."""

import json
import logging
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import Error
from ninja.errors import Throttled
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.routing import compile_path

from approvals.core.errors import Invalid, NotFound, Refusal
from approvals.core.waiting import Watcher
from approvals.encryption import MissingKey
from approvals.models import User
from approvals.values.changes import place
from approvals.values.strict_json import parse_json

Model = TypeVar("Model", bound=BaseModel)
Handler = TypeVar("Handler", bound=Callable[..., Any])

logger = logging.getLogger(__name__)


class Unsupported(Refusal):
    status = 405  # the SDKs would try a 501 again


class TooLarge(Refusal):
    status = 413


@dataclass
class Call:
    method: str
    path: str  # below the base address
    query: QueryParams
    headers: Mapping[str, str]
    body: bytes
    watcher: Watcher
    find_user: Callable[[], User]  # asked again during a long reply, since a token can be revoked
    admit: Callable[[], None]  # may refuse it, as for its rate
    user: User = field(init=False)

    def read(self, model: type[Model]) -> Model:
        """The body, or else the query."""
        if self.method == "GET" or self.path.endswith("/cancel"):
            given = {key: _one_or_all(self.query.getlist(key)) for key in self.query}
        else:
            given = self._json()
        try:
            return model.model_validate(given)
        except ValidationError as error:
            raise Invalid(dict(map(_explained, error.errors()))) from None

    def _json(self) -> dict[str, Any]:
        if len(self.body) > (limit := settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
            raise TooLarge(f"A body may be up to {limit >> 20} MB.")
        try:
            given = parse_json(self.body or "{}")
        except ValueError as error:
            raise Invalid({"body": str(error)}) from None
        if not isinstance(given, dict):
            raise Invalid({"body": "It must be a JSON object."})
        return given


@dataclass
class Reply:
    content: bytes | AsyncGenerator[bytes, None]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    on_disconnect: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        self.headers = {
            "Content-Type": "application/json",
            "Cache-Control": "no-store",
        } | self.headers


class CutOff(Exception):
    """A reply that has begun cannot go on. Its client connects again, and is then told why."""


class Route(NamedTuple):
    method: str
    path: str
    pattern: re.Pattern[str]
    handler: Callable[..., Any]


class Routes:
    def __init__(self, *others: "Routes") -> None:
        self.all: list[Route] = [route for other in others for route in other.all]

    def __call__(self, method: str, path: str) -> Callable[[Handler], Handler]:
        """A handler blocks, takes the call and its path's parts, and returns JSON or a `Reply`."""

        def add(handler: Handler) -> Handler:
            self.all.append(Route(method, path, compile_path(path)[0], handler))
            return handler

        return add

    def answer(self, call: Call) -> Reply:
        try:
            call.user = call.find_user()
            call.admit()
            found = self._handle(call)
            return found if isinstance(found, Reply) else Reply(as_json(found))
        except Refusal as refusal:
            return error_reply(refusal.status, str(refusal), getattr(refusal, "errors", {}))
        except Throttled as error:
            reply = error_reply(429, str(error))
            reply.headers["Retry-After"] = str(error.wait)
            return reply
        except (Error, MissingKey) as error:
            logger.error("A request to /langgraph could not use the database: %s", error)
            return error_reply(503, "The review site cannot use its database just now.")
        except Exception:
            logger.exception("A request to /langgraph failed")
            return error_reply(500, "The review site failed on this request. Its log says why.")

    def _handle(self, call: Call) -> Any:
        for method, _, pattern, handler in self.all:
            if method in (call.method, "*") and (found := pattern.match(call.path)):
                return handler(call, **found.groupdict())
        raise NotFound(f"This site has no route {call.method} {call.path[:200]} under /langgraph.")


def as_json(value: Any) -> bytes:
    return json.dumps(value, cls=DjangoJSONEncoder, separators=(",", ":")).encode()


def error_reply(status: int, detail: str, errors: Mapping[str, str] | None = None) -> Reply:
    return Reply(as_json({"detail": detail, "errors": errors or {}}), status)


def as_id(text: str, what: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        raise Invalid({f"{what}_id": "It must be a UUID."}) from None


def _one_or_all(values: list[str]) -> Any:
    """JavaScript's SDK sends a list as JSON."""
    if len(values) == 1 and values[0].startswith("["):
        try:
            return parse_json(values[0])
        except ValueError:
            return values[0]
    return values if len(values) > 1 else values[0] or None


def _explained(error: Any) -> tuple[str, str]:
    is_unknown = error["type"] == "extra_forbidden"
    message = "This site does not support it" if is_unknown else error["msg"]
    return place(error["loc"]) or "body", message.removeprefix("Value error, ").rstrip(".") + "."
