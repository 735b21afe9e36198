"""Graph factories that take a config or a runtime."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime

from agents.runtime.starting import start_run
from tests.agents.kit import (
    HELLO,
    agent_calling,
    answer,
    approve,
    final_state,
    returning,
    tool_results,
)
from tests.support.desk import user


@dataclass
class Tenant:
    name: str


def start(desk, input=None, **sent):
    return desk.work(start_run("agent", input or {}, user("app", "agent"), **sent))


def plain(build):
    def factory(config, runtime: ServerRuntime[Tenant]):
        return build(config, runtime)

    return factory


def awaited(build):
    async def factory(server: ServerRuntime[Tenant], settings: RunnableConfig):
        return build(settings, server)

    return factory


def manager(build):
    @contextmanager
    def factory(*, runtime: "ServerRuntime[Tenant]", config=None):
        yield build(config, runtime)

    return factory


def async_manager(build):
    @asynccontextmanager
    async def factory(config, /, runtime: ServerRuntime[Tenant]):
        yield build(config, runtime)

    return factory


every_form = pytest.mark.parametrize("form", [plain, awaited, manager, async_manager])


@every_form
def test_it_gets_each_runs_values_whenever_the_run_goes_on(desk, form):
    calls = []

    def build(config, runtime):
        running = runtime.execution_runtime
        given = [running and running.context.name, config["configurable"].get("model")]
        calls.append((runtime.access_context, runtime.ensure_user().is_authenticated, *given))
        return returning(lambda: [interrupt("Go on?"), *given, runtime.user.identity])

    desk.add_agent(form(build))
    assert calls == [("assistants.read", False, None, None)]
    north = start(desk, context={"name": "north"}, configurable={"model": "small"})
    south = start(desk, context={"name": "south"}, on_behalf_of="ann")
    calls.clear()

    assert final_state(desk, answer(desk, north, 1))["result"] == [1, "north", "small", "app"]
    assert set(calls) == {("threads.create_run", True, "north", "small")}
    assert final_state(desk, answer(desk, south, 2))["result"] == [2, "south", None, "app:ann"]


@every_form
def test_a_run_may_have_tools_that_the_loaded_graph_lacks(desk, bank, form):
    def build(config, runtime):
        tools = [bank.pay] if runtime.execution_runtime else []
        return agent_calling(tools, [("pay", {"amount": 240})])

    run = desk.start(form(build), HELLO)
    assert (run.status, bank.paid) == ("waiting", [])

    assert tool_results(final_state(desk, approve(desk, run))) == ["paid 240"]


def test_one_that_takes_only_a_config_is_called_for_each_run(desk):
    desk.add_agent(lambda given: returning(lambda: given["configurable"]["user_id"]))

    runs = [start(desk, on_behalf_of=person) for person in ("ann", "bob")]

    assert [final_state(desk, run)["result"] for run in runs] == ["app:ann", "app:bob"]


def test_one_that_takes_neither_is_called_once_with_its_own_defaults(desk):
    calls = []

    def factory(config: Tenant = Tenant("own"), model="small"):  # noqa: B008
        calls.append((config, model))
        return returning(lambda: 1)

    final_state(desk, desk.start(factory))

    assert calls == [(Tenant("own"), "small")]


def test_an_async_one_makes_the_graph_on_the_loop_that_runs_it(desk):
    async def factory(config):
        loop = asyncio.get_running_loop()

        async def look() -> bool:
            """Look."""
            return asyncio.get_running_loop() is loop

        return agent_calling([look], [("look", {})])

    assert tool_results(final_state(desk, desk.start(factory, HELLO))) == ["true"]


def test_a_hook_that_is_only_async_is_found_in_a_graph_made_for_the_run(desk):
    class OnlyAsync(AgentMiddleware):
        async def awrap_model_call(self, request, handler):
            return await handler(request)

    run = desk.start(lambda config: agent_calling([], middleware=[OnlyAsync()]), HELLO)

    assert final_state(desk, run)["messages"][-1]["content"] == "Done"


def test_its_error_fails_that_run_alone(desk):
    def factory(config):
        return returning(lambda: 1) if config["configurable"].get("model") is None else 1 / 0

    desk.add_agent(factory)

    assert start(desk, configurable={"model": "x"}).error == "ZeroDivisionError: division by zero"
    assert start(desk).status == "completed"


def visit():
    seen = get_store().get(("visits",), "count")
    get_store().put(("visits",), "count", count := seen.value + 1 if seen else 1)
    return count


@pytest.mark.usefixtures("store_tables")
def test_its_runtime_has_the_shared_store_which_it_may_keep(desk):
    counts, build = [], cache(lambda store: returning(visit, store=store))

    def factory(runtime):
        counts.append([item.value for item in runtime.store.search(("visits",))])
        return build(runtime.store)

    desk.start(returning(visit))
    desk.add_agent(factory)

    assert [final_state(desk, start(desk))["result"] for _ in range(2)] == [2, 3]
    assert counts == [[1], [1], [2]]


@pytest.mark.usefixtures("store_tables")
def test_a_store_that_it_makes_anew_each_time_keeps_its_items(desk):
    for name in ("agent", "other"):
        desk.add_agent(lambda config: returning(visit, store=InMemoryStore()), name)

    runs = [desk.start(name) for name in ("agent", "agent", "other")]

    assert [final_state(desk, run)["result"] for run in runs] == [1, 2, 1]


@pytest.mark.usefixtures("store_tables")
def test_stores_that_it_picks_from_a_dict_stay_apart_across_a_restart(desk):
    def visits(*tenants):
        stores = defaultdict(InMemoryStore)

        def factory(config):
            return returning(visit, store=stores[config["configurable"].get("tenant", tenants[0])])

        desk.add_agent(factory)
        runs = [start(desk, configurable={"tenant": tenant}) for tenant in tenants]
        return [final_state(desk, run)["result"] for run in runs]

    assert visits("north", "north", "south") == [1, 2, 1]
    assert visits("south", "north") == [2, 3]


@every_form
def test_one_that_fails_for_want_of_a_context_says_so(desk, form):
    def build(config, runtime):
        running = runtime.execution_runtime
        name = running and running.context.name
        return returning(lambda: name)

    desk.add_agent(form(build))

    assert "the input lacks name" in start(desk).error


@pytest.mark.usefixtures("store_tables")
def test_stores_that_it_keeps_in_a_cache_are_refused_and_never_merged(desk):
    store_of = cache(lambda tenant: InMemoryStore())
    desk.add_agent(
        lambda config: returning(visit, store=store_of(config["configurable"].get("tenant")))
    )

    assert final_state(desk, start(desk))["result"] == 1
    assert "could not be stored apart" in start(desk, configurable={"tenant": "south"}).error
