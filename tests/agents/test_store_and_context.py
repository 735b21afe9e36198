from dataclasses import dataclass
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

from approvals.models import Agent
from tests.agents.kit import State, answer, final_state, in_a_row


def remember(state, runtime: Runtime):
    seen = runtime.store.get((state["note"],), "visits")
    visits = seen.value["count"] + 1 if seen else 1
    runtime.store.put((state["note"],), "visits", {"count": visits})
    return {"result": visits}


async def remember_async(state, runtime: Runtime):
    seen = await runtime.store.asearch((state["note"],))
    visits = seen[0].value["count"] + 1 if seen else 1
    await runtime.store.aput((state["note"],), "visits", {"count": visits})
    return {"result": visits}


@pytest.fixture
def topic(tmp_path):
    return tmp_path.name  # the store is not emptied between tests


@pytest.mark.parametrize("node", [remember, remember_async])
@pytest.mark.parametrize("store", [lambda: None, InMemoryStore], ids=["none", "in memory"])
def test_what_a_graph_stores_outlasts_the_graph(desk, topic, node, store):
    runs = [desk.start(in_a_row(node, store=store()), {"note": topic}) for _ in range(2)]

    assert [final_state(desk, run)["result"] for run in runs] == [1, 2]


def test_items_stored_on_import_are_a_starting_point(desk, topic):
    def seeded():
        store = InMemoryStore()
        store.put((topic,), "visits", {"count": 10})
        return in_a_row(remember, store=store)

    runs = [desk.start(seeded(), {"note": topic}) for _ in range(2)]

    assert [final_state(desk, run)["result"] for run in runs] == [11, 12]


@dataclass
class Defaults:
    language: str = "en"


@dataclass
class Customer:
    customer_id: str
    language: str = "en"


class Keys(TypedDict):
    customer_id: str


def greeting(context):
    def greet(state, runtime: Runtime):
        interrupt("Go on?")
        return {"result": runtime.context}

    return StateGraph(State, context_schema=context).add_node(greet).add_edge(START, "greet")


@pytest.mark.parametrize(
    ("context", "input", "seen"),
    [
        (Keys, {"customer_id": "C1", "note": "Hi"}, {"customer_id": "C1"}),
        (Defaults, {}, {"language": "en"}),
        (Customer, {"customer_id": "C1", "note": "Hi"}, {"customer_id": "C1", "language": "en"}),
    ],
)
def test_the_context_comes_from_the_input_and_outlasts_a_pause(desk, context, input, seen):
    run = answer(desk, desk.start(greeting(context), input), True)

    assert final_state(desk, run)["result"] == seen
    assert seen.keys() <= Agent.objects.get().input_schema["properties"].keys()


def test_a_failure_for_lack_of_context_names_the_missing_keys(desk):
    builder = StateGraph(State, context_schema=Customer).add_edge(START, "greet")
    builder.add_node("greet", lambda state, runtime: {"result": runtime.context.customer_id})

    assert desk.start(builder).error.endswith("the input lacks customer_id.")
