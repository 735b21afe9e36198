"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from django.conf import settings
from django.db.models import Model, Q
from django.http import HttpRequest
from pydantic import BaseModel, Field

Item = TypeVar("Item")


class PageQuery(BaseModel):
    limit: int = Field(50, ge=1, le=1_000)


class Page(BaseModel):
    next: str | None = Field(description="The address of the next page.")


def later_than(last: Model) -> Q:
    at = last.serializable_value("created_at")
    return Q(created_at__gt=at) | Q(created_at=at, pk__gt=last.pk)


def next_page(
    request: HttpRequest, found: Sequence[Item], limit: int, id_of: Callable[[Item], object]
) -> str | None:
    """`found` has one item more than the page, if there is another."""
    if len(found) <= limit:
        return None
    query = request.GET.copy()
    query["after"] = str(id_of(found[limit - 1]))
    return request.build_absolute_uri(f"{settings.HITL_BASE_URL}{request.path}?{query.urlencode()}")
