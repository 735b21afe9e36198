"""What the gate keeps so that a node which runs again meets its own calls again."""

from functools import partial
from secrets import token_hex

from django.db import models
from django.db.models import Q

from approvals.models.fields import EncryptedJSONField, EncryptedTextField
from approvals.models.runs import Run

_new_key = partial(token_hex, 32)


class DigestKey(models.Model):
    """Keys the digests of arguments, so that a short secret cannot be guessed from its digest.

    It is never changed, or calls that have been paid would look new.
    """

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    key = EncryptedTextField()

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="only_one_digest_key")]

    def __str__(self) -> str:
        return "The digest key"

    @classmethod
    def read(cls) -> bytes:
        row, _ = cls.objects.get_or_create(id=1, defaults={"key": _new_key})
        return bytes.fromhex(row.key)


class Recording(models.Model):
    """A model's reply, or the input of a subgraph or a task. It is deleted when its step ends."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="recordings")
    checkpoint = models.CharField(max_length=64)
    identity = EncryptedJSONField()
    content = EncryptedJSONField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Recording {self.pk}"
