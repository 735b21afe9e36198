"""The examples in docs/graphs.md, run as they are written."""

import json
import shlex
import sys

import pytest

from agents.runtime.registry import load_agent
from approvals.models import Run
from tests.agents.kit import HELLO, ScriptedModel, final_state
from tests.support.api import Api
from tests.support.desk import user
from tests.support.manual import examples


@pytest.fixture
def send(desk, store_tables, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "assistant.py").write_text("\n\n".join(examples("graphs.md", "python")))
    desk.manifest.write_text("".join(examples("graphs.md", "json")))
    settings.HITL_AGENTS = desk.manifest
    body = json.loads(shlex.split("".join(examples("graphs.md", "sh")))[-1])

    def send(**changed):
        reply = Api(user("shop", "agent")).post("/runs", body | changed)
        return final_state(desk, desk.work(Run.objects.get(pk=reply.json()["id"])))

    yield send
    sys.modules.pop("assistant", None)


def test_its_graph_keeps_notes_for_each_user(send):
    notes = [send(on_behalf_of=person)["notes"] for person in ("ann", "bob@example.com", "ann")]

    assert notes == [["Prefers tea"], ["Prefers tea"], ["Prefers tea"] * 2]


def test_its_factory_takes_the_model_from_the_config(desk, send, monkeypatch):
    asked = []

    def init_chat_model(name, **_):
        asked.append(name)
        return ScriptedModel(turns=[])

    monkeypatch.setattr("langchain.agents.factory.init_chat_model", init_chat_model)
    load_agent("assistant")
    desk.add_agent(sys.modules["assistant"].make_agent, "assistant")

    send(input=HELLO, config={"configurable": {"model": "openai:other"}})

    assert asked == ["openai:gpt-4.1-mini", "openai:other"]
