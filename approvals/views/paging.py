from dataclasses import dataclass
from typing import Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50
COUNT_UP_TO = 1_000  # counting further would make a long list slow to open

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    total: str
    previous: int | None
    next: int | None


def page_of(request: HttpRequest, rows: QuerySet[Row]) -> Page[Row]:
    asked = request.GET.get("page", "")[:6]
    number = max(1, int(asked)) if asked.isdecimal() else 1
    found = list(rows[(number - 1) * PAGE_SIZE : number * PAGE_SIZE + 1])
    count = rows.order_by().values("pk")[: COUNT_UP_TO + 1].count()
    return Page(
        rows=found[:PAGE_SIZE],
        total=f"{COUNT_UP_TO:,}+" if count > COUNT_UP_TO else f"{count:,}",
        previous=number - 1 or None,
        next=number + 1 if len(found) > PAGE_SIZE else None,
    )
