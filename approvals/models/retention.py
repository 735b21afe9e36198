from django.db import models


class PrunedThread(models.Model):
    """Its checkpoints have yet to be deleted, which cannot share the transaction that pruned it."""

    thread = models.UUIDField(primary_key=True)

    def __str__(self) -> str:
        return str(self.thread)
