"""Whoever has a dump knows all of a call but its PIN, and can hash every PIN in a moment."""

import hashlib
import sys

import pytest
from django.apps import apps
from django.db import connection
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode

from approvals.models import Action
from hitl_site.sdk import ask, guarded
from tests.agents.kit import HELLO, ScriptedModel, agent_calling, approve_all, in_a_row
from tests.support.api import Api
from tests.support.desk import user

PIN = "73915"
CAP_BY_PIN = """
tools: {pay: {cost: args.amount, secret: [pin]}}
rules:
  - name: small
    when: tool == "pay"
    then: auto
    exempt: true
    cap: {per: args.pin, total: 50, within: 1 day}
"""


@guarded(secret=["pin"], cost="args.amount", resumable=True)
def pay(pin: str, amount: int):
    """Pay."""
    return ask("Is it you?", choices=[True, False])


@pytest.fixture
def unkeyed_digests(monkeypatch):
    """The start of each SHA-256 of the PIN, or of such a digest. HMAC gives its data later."""
    found, real = [], hashlib.sha256

    def sha256(data=b"", **options):
        digest = real(data, **options)
        if any(known.encode() in bytes(data) for known in (PIN, *found)):
            found.append(digest.hexdigest()[:12])
        return digest

    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("sha256") is real:
            monkeypatch.setattr(module, "sha256", sha256)
    return found


def in_a_dump(digests):
    with connection.cursor() as cursor:
        for model in apps.get_models():
            cursor.execute(f"SELECT * FROM {model._meta.db_table}")
            for row in cursor.fetchall():
                for column, value in zip(cursor.description, row, strict=True):
                    if any(digest in str(value) for digest in digests):
                        yield f"{model.__name__}.{column[0]}"


def in_a_tool_node(calls):
    model = ScriptedModel(turns=[calls])
    reply = "model", lambda state: {"messages": [model.invoke(state["messages"])]}
    return in_a_row(reply, ("tools", ToolNode([pay])), state=MessagesState)


@pytest.mark.parametrize("graph", [in_a_tool_node, lambda calls: agent_calling([pay], calls)])
def test_a_hosted_call_leaves_no_digest_to_guess_from(desk, unkeyed_digests, graph):
    desk.publish(CAP_BY_PIN)

    run = desk.start(graph([("pay", {"pin": PIN, "amount": 30})]), HELLO)

    assert (run.status, run.actions.get().tier) == ("waiting", "auto")
    assert unkeyed_digests
    assert set(in_a_dump(unkeyed_digests)) == set()
    assert approve_all(desk, run).status == "completed"


def test_a_call_from_elsewhere_leaves_none_and_still_meets_its_cap_and_key(desk, unkeyed_digests):
    desk.publish(CAP_BY_PIN)
    api = Api(user("app", "agent"))

    for key, pin in (("a", PIN), ("a", PIN), ("b", PIN), ("c", "11111")):
        call = {"agent": "bank", "tool": "pay", "args": {"pin": pin, "amount": 30}}
        assert api.post("/actions", call, **{"Idempotency-Key": key}).status_code == 201

    assert [action.tier for action in Action.objects.all()] == ["auto", "full", "auto"]
    assert unkeyed_digests
    assert set(in_a_dump(unkeyed_digests)) == set()
