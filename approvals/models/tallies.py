"""Daily counts for the calibration page. They can always be worked out again."""

from django.db import models

from approvals.models.fields import AnyTextField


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
