"""Daily counts for the calibration page. They can always be worked out again."""

from datetime import UTC, date, datetime, time, timedelta

from django.db import models
from django.utils import timezone

from approvals.models.fields import AnyTextField

# Long enough for a transaction that wrote an earlier time to have committed.
SETTLES_AFTER = timedelta(minutes=2)


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


class Tally(models.Model):
    """How many of one thing there were for one tool on one day, in UTC."""

    day = models.DateField(db_index=True)
    agent = models.CharField(max_length=150)
    tool = models.CharField(max_length=150)
    measure = models.CharField(max_length=12)
    key = AnyTextField()
    outcome = models.CharField(max_length=10)
    total = models.PositiveIntegerField()
    seconds = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"{self.total} for {self.measure} of {self.tool} on {self.day}"


class TallyProgress(models.Model):
    """The one row that says how far the tallies go."""

    until = models.DateTimeField(null=True)
    revision = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Tallied until {self.until}"

    @classmethod
    def forget_since(cls, moment: datetime) -> None:
        """Call in a transaction that changes the past, as reopening a review does."""
        if timezone.now() - moment < SETTLES_AFTER:
            return
        day = moment.astimezone(UTC).date()
        cls.objects.get_or_create(pk=1)
        cls.objects.update(revision=models.F("revision") + 1)
        if cls.objects.filter(until__gt=moment).update(until=start_of(day)):
            Tally.objects.filter(day__gte=day).delete()
