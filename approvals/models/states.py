from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from django.db import models


class IllegalTransition(RuntimeError):
    pass


class Stateful(models.Model):
    """A row with a `status` that changes only along the model's TRANSITIONS."""

    TRANSITIONS: ClassVar[Mapping[str, Collection[str]]]
    status: Any

    class Meta:
        abstract = True

    def move_to(self, status: str, *only_if: models.Q, **fields: Any) -> None:
        """A conditional update: it fails if the stored status is not the one that was read."""
        row: models.QuerySet[Any] = type(self)._default_manager.all()
        row = row.filter(*only_if, pk=self.pk, status=self.status)
        legal = status in self.TRANSITIONS.get(self.status, ())
        if not legal or not row.update(status=status, **fields):
            raise IllegalTransition(
                f"{self._meta.object_name} {self.pk} cannot go from {self.status} to {status}"
            )
        self._assign(status=status, **fields)

    def update(self, **fields: Any) -> None:
        self._assign(**fields)
        self.save(update_fields=list(fields))

    def _assign(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def one_of(field: str, choices: type[models.TextChoices], model: str) -> models.CheckConstraint:
    return models.CheckConstraint(
        condition=models.Q(**{f"{field}__in": choices.values}), name=f"{model}_{field}_is_known"
    )
