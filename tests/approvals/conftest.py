import pytest

from tests.support.work import PROJECT


@pytest.fixture
def waiting(desk, settings):
    """`waiting(input, agent)` starts a graph of the test project, and gives its open review."""

    def start(input=None, agent="caller", **more):
        return desk.review(desk.start(agent, input, **more))

    settings.HITL_AGENTS = PROJECT
    return start
