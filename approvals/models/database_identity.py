from django.db import models
from django.db.models import Q

from approvals.models.fields import ExactJSONField


class DatabaseIdentity(models.Model):
    """The one row that says where this database was last used. A restored copy is elsewhere."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    fingerprint = ExactJSONField()

    class Meta:
        verbose_name_plural = "database identities"
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_identity")]

    def __str__(self) -> str:
        return "The database's identity"
