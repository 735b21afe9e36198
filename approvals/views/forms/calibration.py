"""The calibration page's filters."""

from datetime import timedelta

from django.http import QueryDict
from django.utils import timezone

from approvals.core import catalog
from approvals.core.errors import Invalid
from approvals.insights.calibration.counts import Selection
from approvals.models import User
from approvals.views.forms.filters import Filters

USUAL_DAYS = 30
MOST_DAYS = 3_650


class CalibrationFilters(Filters):
    def __init__(self, query: QueryDict, user: User) -> None:
        super().__init__(query, user)
        del self.fields["q"]
        periods = [
            ("1", "Today"),
            ("7", "Last 7 days"),
            ("90", "Last 90 days"),
            ("all", "All time"),
        ]
        self.offer("days", f"Last {USUAL_DAYS} days", periods)
        self.offer_agents()
        self.offer("tool", "Any tool", ((name, name) for name in catalog.tool_names()))

    def selection(self) -> Selection:
        days = self.data["days"] or str(USUAL_DAYS)
        if days == "all":
            return Selection(None, **self.exact("agent", "tool"))
        if not (days.isdecimal() and len(days) < 5 and 1 <= int(days) <= MOST_DAYS):
            raise Invalid({"days": f"Use a number from 1 to {MOST_DAYS:,}, or all."})
        since = timezone.now().date() - timedelta(days=int(days) - 1)
        return Selection(since, **self.exact("agent", "tool"))
