from uuid import UUID

from django.db import models

from approvals.models.fields import EncryptedJSONField
from approvals.values.secrets import Entry, Secrets


class Secret(models.Model):
    """The only copy of a secret. Its conversation's other rows refer to it by its number."""

    thread = models.UUIDField()
    number = models.PositiveIntegerField()
    entry = EncryptedJSONField()
    is_new = models.BooleanField(help_text="Rows that were written before may still hold it.")

    class Meta:
        ordering = ["number"]
        indexes = [
            models.Index(fields=["thread"], condition=models.Q(is_new=True), name="secret_new")
        ]
        constraints = [models.UniqueConstraint("thread", "number", name="secrets_are_numbered")]

    def __str__(self) -> str:
        return f"Secret {self.number}"

    @classmethod
    def all_of(cls, thread: UUID) -> Secrets:
        stored = cls.objects.filter(thread=thread).values_list("entry", flat=True)
        return Secrets(Entry(*entry) for entry in stored)


class KeyInUse(models.Model):
    """The id of a key that some data may be encrypted with. Nothing starts without that key."""

    id = models.CharField(max_length=8, primary_key=True)

    def __str__(self) -> str:
        return self.id
