from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from approvals.models import ReviewKind
from approvals.models.tallies import start_of


@dataclass(frozen=True)
class Figure:
    """A count, and the page that lists exactly what it counts."""

    total: int
    link: str


@dataclass(frozen=True)
class Selection:
    """What the page is about: the days from `since`, in UTC, of any agent and tool or of one."""

    since: date | None = None
    agent: str = ""
    tool: str = ""

    @property
    def start(self) -> datetime | None:
        return start_of(self.since) if self.since else None

    @property
    def only(self) -> dict[str, str]:
        return {name: value for name in ("agent", "tool") if (value := getattr(self, name))}

    def narrowed(self, agent: str, tool: str = "") -> "Selection":
        return replace(self, agent=agent, tool=tool or self.tool)

    def link(self, page: str, **filters: Any) -> str:
        query = {"since": self.since, **self.only, **filters}
        return f"{reverse(page)}?{urlencode({k: v for k, v in query.items() if v is not None})}"

    def reviews(self, total: int, **filters: Any) -> Figure:
        return Figure(total, self.link("history", **{"kind": ReviewKind.APPROVAL} | filters))
