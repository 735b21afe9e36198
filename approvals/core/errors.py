from collections.abc import Mapping
from typing import Any

from django.conf import settings


class Refusal(Exception):
    """A request that cannot be carried out, with a message for whoever made it."""

    status: int
    errors: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}

    def to_json(self) -> dict[str, Any]:
        return {"detail": str(self), "errors": self.errors}


class UnknownCaller(Refusal):
    status, headers = 401, {"WWW-Authenticate": "Bearer"}

    def __init__(
        self, advice: str = "Send a valid token as `Authorization: Bearer TOKEN`."
    ) -> None:
        super().__init__(advice)


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Unsupported(Refusal):
    status = 405  # LangGraph's SDKs would try a 501 again


class Conflict(Refusal):
    status = 409


class BodyTooLarge(Refusal):
    status = 413

    def __init__(self) -> None:
        super().__init__(f"A body may be up to {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MB.")


class Invalid(Refusal):
    status = 422

    def __init__(self, errors: Mapping[str, str]) -> None:
        """`errors` maps a place in the request, such as `args.amount`, to what is wrong there."""
        super().__init__(" ".join(f"{field}: {message}" for field, message in errors.items()))
        self.errors = dict(errors)


class TooOften(Refusal):
    status = 429

    def __init__(self, seconds_left: int) -> None:
        limit = settings.HITL_REQUESTS_PER_MINUTE
        super().__init__(f"A token may make {limit:,} requests a minute.")
        self.headers = {"Retry-After": str(seconds_left)}


class ServerFailed(Refusal):
    status = 500

    def __init__(self) -> None:
        super().__init__("The server could not finish that. The cause is in its log.")


class Unavailable(Refusal):
    status, headers = 503, {"Retry-After": "10"}

    def __init__(self, outage: str) -> None:
        super().__init__(f"The site cannot use its data just now: {outage}.")
