from datetime import date
from zoneinfo import ZoneInfo

from django.contrib.auth.models import Group
from django.db import models

from approvals.models.fields import ExactJSONField
from approvals.values.working_hours import Week


class WorkingHours(models.Model):
    """The deadlines of a group's reviews count only these. A group without any always works."""

    group = models.OneToOneField(Group, models.CASCADE, primary_key=True, related_name="hours")
    zone = models.CharField(max_length=64)
    days = ExactJSONField(help_text="Monday is 0.")
    start = models.TimeField()
    end = models.TimeField()
    holidays = ExactJSONField(default=list)

    class Meta:
        verbose_name_plural = "working hours"

    def __str__(self) -> str:
        days = ", ".join(DAYS[day][:3] for day in self.days)
        return f"{days}, {self.start:%H:%M} to {self.end:%H:%M}, {self.zone}"

    @property
    def week(self) -> Week:
        holidays = frozenset(map(date.fromisoformat, self.holidays))
        return Week(ZoneInfo(self.zone), frozenset(self.days), self.start, self.end, holidays)


DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
