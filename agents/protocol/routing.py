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
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.routing import compile_path

from approvals.core.errors import BodyTooLarge, Invalid, NotFound, Refusal
from approvals.core.headers import ON_BEHALF_OF, header_text
from approvals.core.outages import refusal_for
from approvals.core.runs.control import checked_person
from approvals.core.waiting import Watcher
from approvals.models import User
from approvals.values.changes import place, sentence_of
from approvals.values.strict_json import parse_json

Model = TypeVar("Model", bound=BaseModel)
Handler = TypeVar("Handler", bound=Callable[..., Any])

logger = logging.getLogger(__name__)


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
    person: str = field(init=False)

    def find_person(self) -> str:
        """An empty or a second name must not widen a request to someone else's threads."""
        sent = [name for name, _ in self.headers.items() if name == ON_BEHALF_OF]
        person = checked_person(header_text(self.headers, ON_BEHALF_OF))
        if len(sent) != bool(person):
            raise Invalid({"HITL-On-Behalf-Of": "Send it once, with a name."})
        return person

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
        if len(self.body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise BodyTooLarge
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
            call.person = call.find_person()
            found = self._handle(call)
            return found if isinstance(found, Reply) else Reply(as_json(found))
        except Refusal as refusal:
            return _reply_to(refusal)
        except Exception as error:
            logger.exception("A request to /langgraph failed")
            return _reply_to(refusal_for(error))

    def _handle(self, call: Call) -> Any:
        for method, _, pattern, handler in self.all:
            if method in (call.method, "*") and (found := pattern.match(call.path)):
                return handler(call, **found.groupdict())
        raise NotFound(f"This site has no route {call.method} {call.path[:200]} under /langgraph.")


def as_json(value: Any) -> bytes:
    return json.dumps(value, cls=DjangoJSONEncoder, separators=(",", ":")).encode()


def _reply_to(refusal: Refusal) -> Reply:
    return Reply(as_json(refusal.to_json()), refusal.status, dict(refusal.headers))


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
    message = "This site does not support it." if is_unknown else sentence_of(error)
    return place(error["loc"]) or "body", message
