import pytest

from agents.runtime import registry
from tests.support.work import PROJECT


@pytest.fixture
def waiting(desk, settings, monkeypatch):
    """`waiting(input, agent)` starts a graph of the test project, and gives its open review."""

    def start(input=None, agent="caller", **more):
        return desk.review(desk.start(agent, input, **more))

    settings.HITL_AGENTS = PROJECT
    monkeypatch.setattr(
        registry, "_loaded", {}
    )  # each test has an empty database to describe them to
    return start
