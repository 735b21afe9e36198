"""What workers have found in the agents' code, and the gateway in its servers' lists."""

from django.db import models

from approvals.models.fields import AnyTextField, ExactJSONField
from approvals.policy.facts import Declaration


class Agent(models.Model):
    name = models.CharField(max_length=150, primary_key=True)
    load_error = AnyTextField(blank=True)
    nodes = ExactJSONField(default=list)
    input_schema = ExactJSONField(default=dict)
    state_schema = ExactJSONField(default=dict)
    output_keys = ExactJSONField(null=True, help_text="Null where its output is its whole state.")

    def __str__(self) -> str:
        return self.name


class Tool(models.Model):
    agent = models.CharField(max_length=150)
    name = models.CharField(max_length=150)
    declared = ExactJSONField(null=True, blank=True)
    schema = ExactJSONField(default=dict)
    # Only for a tool behind the MCP gateway: as its server lists it, as it was first listed or an
    # admin last saw it, and the latest version since then that differs.
    definition = ExactJSONField(null=True)
    seen_definition = ExactJSONField(null=True)
    changed_definition = ExactJSONField(null=True)
    is_gone = models.BooleanField(default=False, help_text="Its server no longer lists it.")

    class Meta:
        ordering = ["agent", "name"]
        constraints = [models.UniqueConstraint("agent", "name", name="one_tool_per_agent_and_name")]

    def __str__(self) -> str:
        return f"{self.agent}.{self.name}"

    @property
    def is_undeclared(self) -> bool:
        """Listed with no facts. One without a schema is only known from a call that we saw."""
        return self.declared is None and bool(self.schema)

    @property
    def declaration(self) -> Declaration | None:
        return Declaration.from_stored(self.declared)
