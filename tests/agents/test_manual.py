"""The examples in docs/agents.md, run as they are written."""

import json
import runpy
import subprocess
import sys

import pytest
from deepagents import create_deep_agent

from tests.agents.kit import HELLO, ScriptedModel, answer, approve, final_state
from tests.support.manual import examples

GRAPHS = {"refunds": "./shop.py:graph", "letters": "./shop.py:letters"}


def blocks(language):
    return "\n\n".join(examples("agents.md", language))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shop.py").write_text(blocks("python"))
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": GRAPHS}))
    yield runpy.run_path(str(tmp_path / "shop.py"))
    sys.modules.pop("shop", None)


@pytest.mark.parametrize("policy", examples("agents.md", "yaml"))
def test_its_graphs_run_under_its_policies(desk, shop, settings, tmp_path, policy):
    settings.HITL_AGENTS = tmp_path / "langgraph.json"
    desk.publish(policy)

    refund = approve(desk, desk.start("refunds", {"order_id": "A1", "amount": 240}))
    letter = answer(desk, desk.start("letters", {"problem": "the delay"}), "warm")
    letter = answer(desk, approve(desk, letter, verdict="reject", reason="Phone them"), "Phoned")

    assert final_state(desk, refund) == {"outcome": "Refunded $240.00 on A1"}
    assert final_state(desk, letter) == {"resolution": "Phoned"}


def test_its_undescribed_tool_gets_a_full_review(desk, shop):
    model = ScriptedModel(turns=[[("close_account", {"customer_id": "C1"})]])

    assert desk.review(desk.start(shop["support_agent"](model), HELLO)).tier == "full"


def test_its_first_example_waits_and_then_refunds(desk, shop, settings, tmp_path):
    (tmp_path / "shop.py").write_text(examples("agents.md", "python")[0])
    subprocess.run(blocks("sh").splitlines()[0], shell=True, cwd=tmp_path, check=True)
    settings.HITL_AGENTS = tmp_path / "langgraph.json"

    run = approve(desk, desk.start("refunds", {"order_id": "A1", "amount": 240}))

    assert final_state(desk, run) == {"outcome": "Refunded $240.00 on A1"}


def test_its_policy_for_deep_agents_holds_only_the_sub_agents_refund(desk):
    def issue_refund(amount: float) -> str:
        """Refund an order."""
        return "Refunded"

    notes = [("ls", {"path": "/"}), ("write_file", {"file_path": "/plan", "content": "Refund"})]
    refunder = {"name": "refunder", "description": "Refunds", "system_prompt": "Refund."}
    refunder |= {
        "tools": [issue_refund],
        "model": ScriptedModel(turns=[[("issue_refund", {"amount": 9})]]),
    }
    delegating = [("task", {"description": "Refund it", "subagent_type": "refunder"})]
    model = ScriptedModel(turns=[notes, delegating])
    desk.add_agent(create_deep_agent(model, subagents=[refunder]), "deep")
    desk.publish(examples("agents.md", "yaml")[0])

    run = approve(desk, desk.start("deep", HELLO))

    assert (run.status, [review.tool for review in run.reviews.all()]) == (
        "completed",
        ["issue_refund"],
    )
