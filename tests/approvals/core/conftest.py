import pytest

from approvals.models import Action
from tests.support.api import Api
from tests.support.desk import user


@pytest.fixture
def submit(desk):
    """Send an action from an agent that runs elsewhere, and give it as stored."""

    def send(tool, args, by="app", agent="billing", **more):
        body = {"agent": agent, "tool": tool, "args": args, **more}
        reply = Api(user(by, "agent")).post("/actions", body)
        assert reply.status_code == 201, reply.json()
        return Action.objects.get(pk=reply.json()["id"])

    return send
