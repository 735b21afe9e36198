"""Graph factories that are context managers."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from hitl_site.sdk import guarded
from tests.agents.kit import HELLO, agent_calling, approve, final_state, returning, tool_results


def agent_paying_through(line):
    @guarded(cost="args.amount")
    def pay(amount: int) -> str:
        """Pay."""
        return f"paid {amount}" if line["open"] else "the line is closed"

    return agent_calling([pay], [("pay", {"amount": 240})])


@pytest.fixture
def lines():
    return []


@pytest.fixture
def factory(lines):
    @contextmanager
    def connected(config):
        lines.append(line := {"open": True})
        yield agent_paying_through(line)
        line["open"] = False

    return connected


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_open_while_the_graph_runs_and_closed_while_it_waits(desk, factory, lines, is_async):
    @asynccontextmanager
    async def async_factory():
        with factory({}) as graph:
            yield graph

    run = desk.start(async_factory if is_async else factory, HELLO)
    assert not any(line["open"] for line in lines)

    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 240"]
    assert not any(line["open"] for line in lines)


def test_tools_run_on_the_event_loop_that_opened_it(desk):
    @asynccontextmanager
    async def factory():
        loop = asyncio.get_running_loop()

        @guarded
        async def look() -> str:
            """Look."""
            return "same loop" if asyncio.get_running_loop() is loop else "another loop"

        yield agent_calling([look], [("look", {})])

    run = approve(desk, desk.start(factory, HELLO))

    assert tool_results(final_state(desk, run)) == ["same loop"]


@pytest.mark.parametrize("is_async", [False, True])
def test_an_error_that_it_swallows_still_fails_the_run(desk, is_async):
    @contextmanager
    def factory():
        with suppress(Exception):
            yield returning(lambda: 1 / 0)

    @asynccontextmanager
    async def async_factory():
        with factory() as graph:
            yield graph

    run = desk.start(async_factory if is_async else factory)

    assert (run.status, run.error) == ("failed", "ZeroDivisionError: division by zero")
