from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from django.db import models

from approvals.sql import writes


class IllegalTransition(RuntimeError):
    pass


class Stateful(models.Model):
    """A row with a `status` that changes only along the model's TRANSITIONS."""

    TRANSITIONS: ClassVar[Mapping[str, Collection[str]]]
    status: Any

    class Meta:
        abstract = True

    def move_to(self, status: str, **fields: Any) -> None:
        """A conditional update: it fails if the stored status is not the one that was read."""
        if status not in self.TRANSITIONS.get(self.status, ()):
            raise IllegalTransition(
                f"{self._meta.object_name} {self.pk} cannot go from {self.status} to {status}"
            )
        writes.update(self, {"status": status, **fields}, unchanged=["status"])

    def update(self, **fields: Any) -> None:
        if fields:
            writes.update(self, fields)


def one_of(field: str, choices: type[models.TextChoices], model: str) -> models.CheckConstraint:
    return models.CheckConstraint(
        condition=models.Q(**{f"{field}__in": choices.values}), name=f"{model}_{field}_is_known"
    )
