"""Conversations as LangGraph's clients know them. A run names its thread, which needs no row."""

from django.db import models
from django.utils import timezone

from approvals.models.accounts import User
from approvals.models.fields import AnyTextField, EncryptedJSONField


class Thread(models.Model):
    id = models.UUIDField(primary_key=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    on_behalf_of = AnyTextField(blank=True, default="")
    agent = models.CharField(max_length=150, blank=True, help_text="Empty until its first run.")
    metadata = EncryptedJSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["owner", "created_at"], name="thread_by_creation"),
            models.Index(fields=["owner", "updated_at"], name="thread_by_update"),
            models.Index(fields=["owner", "on_behalf_of"], name="thread_by_person"),
        ]

    def __str__(self) -> str:
        return str(self.id)


class ThreadLabel(models.Model):
    """One value of a thread's metadata, as a keyed digest, since that itself cannot be searched."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="labels")
    digest = models.CharField(max_length=32)

    class Meta:
        indexes = [models.Index(fields=["digest", "thread"], name="thread_by_label")]

    def __str__(self) -> str:
        return self.digest
