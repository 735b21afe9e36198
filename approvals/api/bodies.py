"""What the routes share in reading requests and describing replies."""

from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Header
from ninja.parser import Parser
from pydantic import BaseModel, ConfigDict

from approvals.values.strict_json import parse_json

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        description="Send the same key again and nothing is made twice.",
    ),
]


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        body = parse_json(request.body)
        if not isinstance(body, dict):
            raise ValueError("The body must be a JSON object.")
        return body


class Body(BaseModel):
    """A misspelt key is an error: ignoring `arg` would approve a call without its edit."""

    model_config = ConfigDict(extra="forbid")


class Error(BaseModel):
    detail: str
    errors: dict[str, str]


def replies(status: int, schema: Any, *errors: int) -> dict[int, Any]:
    return {status: schema} | dict.fromkeys(sorted({401, 422, 429, *errors}), Error)
