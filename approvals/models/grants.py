from django.db import models
from django.utils import timezone

from approvals.models.accounts import DECIDERS, User
from approvals.models.actions import Action
from approvals.models.reviews import Review
from approvals.values.money import Money


class GrantQuerySet(models.QuerySet["Grant"]):
    def unrevoked(self) -> "GrantQuerySet":
        """One ends too when its giver can no longer review."""
        givers = self.filter(given_by__is_active=True, given_by__role__in=DECIDERS)
        return givers.filter(revoked_at=None)

    def in_force(self) -> "GrantQuerySet":
        over = models.Q(for_its_run=True, review__run__elsewhere=False) & models.Q(
            review__run__status__in=["completed", "cancelled"]
        )
        return self.unrevoked().filter(expires_at__gt=timezone.now()).exclude(over)


class Grant(models.Model):
    """Given with an approval: later calls like the approved one may run alone."""

    review = models.OneToOneField(Review, models.PROTECT, related_name="grant")
    given_by = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    for_its_run = models.BooleanField(help_text="For an agent elsewhere, that is its session.")
    total = models.DecimalField(max_digits=19, decimal_places=6)
    currency = models.CharField(max_length=3)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.CharField(max_length=200, blank=True)

    objects = GrantQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Grant {self.pk}"

    @property
    def approved(self) -> Action:
        assert self.review.action
        return self.review.action

    @property
    def money(self) -> Money:
        return Money(self.total, self.currency)
