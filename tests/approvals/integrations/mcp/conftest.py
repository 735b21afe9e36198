from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.core.actions.external_actions import Submission
from approvals.integrations.mcp import definitions, joining
from tests.support.desk import user


class Files:
    """A server's tool, called as the gateway calls it."""

    def __init__(self):
        self.listed = {
            "name": "read",
            "description": "Read a file.",
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }
        definitions.note_servers(["files"])
        self.change()

    def change(self, **parts):
        self.listed = self.listed | parts
        definitions.note_tools("files", {"read": self.listed})

    def call(self, person="", **args):
        asked = Submission("files", "read", args, on_behalf_of=person)
        self.last = joining.ToolCall(user("app", "agent"), asked, "", "", timezone.now())
        return joining.advance(self.last, self.listed, may_run=True)

    def finish(self, step):
        result = {"content": [{"type": "text", "text": "Read."}]}
        return joining.report(step.action, user("app"), result, self.listed, ok=True)


@pytest.fixture
def files(desk, monkeypatch):
    monkeypatch.setattr(joining, "DELIVERY_TAKES", timedelta(0))
    return Files()
