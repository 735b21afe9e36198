"""What has been sent to the model."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from approvals.insights.second_opinion.asking import asked_today
from approvals.models import Opinion

DAYS = 30


@dataclass(frozen=True)
class Usage:
    periods: dict[str, dict[str, int]]
    latest_problem: Opinion | None


def recent(among: QuerySet[Opinion] | None = None) -> Usage:
    opinions = Opinion.objects.all() if among is None else among
    since = timezone.now() - timedelta(days=DAYS)
    periods = {
        "Today": opinions & asked_today(),
        f"{DAYS} days": opinions.filter(asked_at__gte=since),
    }
    ended = opinions.filter(ends_by=None).defer("why").order_by("-due_at")
    latest = ended.first()
    return Usage(
        {name: _totals(asked) for name, asked in periods.items()},
        latest if latest and latest.problem else None,
    )


def _totals(opinions: QuerySet[Opinion]) -> dict[str, Any]:
    return opinions.aggregate(
        requests=Count("pk"),
        failed=Count("pk", filter=~Q(problem="")),
        tokens_in=Sum("input_tokens", default=0),
        tokens_out=Sum("output_tokens", default=0),
    )


def agents_in(opinions: QuerySet[Opinion]) -> list[str]:
    """The busiest first."""
    counts = opinions.values_list("action__agent").annotate(n=Count("pk"))
    return [agent for agent, _ in counts.order_by("-n", "action__agent")]
