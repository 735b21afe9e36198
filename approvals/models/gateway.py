"""What the MCP gateway's processes must all know, and still know after a restart."""

from django.db import models
from django.utils import timezone

from approvals.models.actions import Action
from approvals.models.fields import AnyTextField


class McpServer(models.Model):
    """An upstream server, as a web process last found it."""

    name = models.CharField(max_length=150, primary_key=True)
    problem = AnyTextField(blank=True)
    since = models.DateTimeField(null=True, help_text="Null until it has been tried.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class GatewayCall(models.Model):
    """The same call joins this action. That ends once a caller has been sent the result."""

    action = models.OneToOneField(Action, models.CASCADE, primary_key=True, related_name="+")
    key = models.CharField(max_length=64, unique=True, help_text="A digest of whose call it is.")
    definition_stamp = models.CharField(max_length=64, help_text="Of the tool as it was then.")
    asked_at = models.DateTimeField(default=timezone.now, db_index=True)
    delivering_since = models.DateTimeField(null=True)
    delivered_to = models.CharField(
        max_length=64, blank=True, help_text="The request, whose cancellation may be on its way."
    )

    def __str__(self) -> str:
        return self.key


class CancelledRequest(models.Model):
    """A client has stopped waiting for this request."""

    request = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.request
