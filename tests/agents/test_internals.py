"""Each of these fails when LangGraph or LangChain changes a name that it keeps private."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from langchain_core.language_models import BaseChatModel
from langgraph._internal import _constants
from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _algo, _executor, _loop, _runner
from langgraph.store.memory import InMemoryStore
from langgraph_sdk.runtime import ServerRuntime

import agents
from agents.internals import graphs, memory_store, names, server_runtimes
from agents.internals.hooks import install_hooks
from tests.agents.kit import in_a_row, logs

THEIR_NAMES = {
    "TASK_ID": "CONFIG_KEY_TASK_ID",
    "RUNTIME": "CONFIG_KEY_RUNTIME",
    "SEND": "CONFIG_KEY_SEND",
    "READ": "CONFIG_KEY_READ",
    "RESUMING": "CONFIG_KEY_RESUMING",
    "INTERRUPT": "INTERRUPT",
    "ERROR": "ERROR",
    "ERROR_HANDLED": "ERROR_SOURCE_NODE",
    "SENDS": "TASKS",
    "NO_TASK": "NULL_TASK_ID",
}


@pytest.mark.parametrize(("ours", "theirs"), THEIR_NAMES.items())
def test_a_key_is_the_one_that_langgraph_uses(ours, theirs):
    assert getattr(names, ours) == getattr(_constants, theirs)


def test_a_graphs_channels_are_named_as_expected():
    builder = StateGraph(dict).add_node(*logs("a")).add_node(*logs("b")).add_node(*logs("c"))
    graph = builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "c").compile()

    assert f"{names.ROUTE_TO}a" in graph.channels
    assert [name for name in graph.channels if names.holds_state(name)] == [names.WHOLE_STATE]


def test_the_running_graph_and_its_settings_are_found_on_the_stack():
    seen = []

    class Saver(InMemorySaver):
        def get_tuple(self, config):
            seen.append((graphs.running_graph(), graphs.running_settings()["thread_id"]))

    graph = in_a_row(logs("only"), checkpointer=Saver())
    graph.invoke({}, {"configurable": {"thread_id": "7"}})

    assert seen == [(graph, "7")]


@pytest.mark.parametrize(
    ("owner", "name", "first_parameters"),
    [
        (BaseChatModel, "_generate_with_cache", ["self", "messages"]),
        (BaseChatModel, "_agenerate_with_cache", ["self", "messages"]),
        (_loop.PregelLoop, "accept_push", ["self", "task", "write_idx", "call"]),
        (_loop.PregelLoop, "_suppress_interrupt", ["self", "exc_type", "exc_value"]),
        (_executor.BackgroundExecutor, "__init__", ["self", "config"]),
        (_runner, "run_with_retry", ["task"]),
        (_runner, "arun_with_retry", ["task"]),
        (ToolNode, "_run_one", ["self", "call"]),
        (ToolNode, "_arun_one", ["self", "call"]),
        (ToolNode, "_execute_tool_sync", ["self", "request"]),
        (ToolNode, "_execute_tool_async", ["self", "request"]),
    ],
)
def test_a_hooked_function_still_takes_what_its_hook_reads(owner, name, first_parameters):
    install_hooks()

    parameters = [*inspect.signature(getattr(owner, name).__wrapped__).parameters]

    assert parameters[: len(first_parameters)] == first_parameters


def test_the_loop_still_waits_on_the_attribute_that_is_filled_in():
    assert "loop._put_checkpoint_fut" in inspect.getsource(Pregel.stream)
    assert "self._put_checkpoint_fut =" in inspect.getsource(_loop)


def test_a_nodes_path_and_the_counters_of_delta_channels_are_named_as_expected():
    assert _algo.task_path_str((_constants.PULL, "node")).startswith(names.NODE_PATH)
    assert not _algo.task_path_str((_constants.PUSH, 0)).startswith(names.NODE_PATH)
    assert names.DELTA_COUNTERS in CheckpointMetadata.__annotations__


def test_an_in_memory_store_holds_its_items_and_vectors_where_they_are_read():
    store = InMemoryStore(index={"dims": 1, "embed": lambda texts: [[2.0] for _ in texts]})
    store.put(("a",), "key", {"text": "tea"})

    item = memory_store.items_in(store)["a",]["key"]

    assert (item.value, memory_store.vectors_in(store, item)) == ({"text": "tea"}, {"$": [2.0]})


def test_a_factory_gets_one_of_the_runtimes_that_its_annotation_names():
    made = {server_runtimes.ExecutionRuntime, server_runtimes.ReadRuntime}

    assert {option.__origin__ for option in ServerRuntime.__value__.__args__} == made


def test_no_other_package_imports_or_spells_a_private_name():
    root, found = Path(agents.__file__).parent, []
    for file in (file for file in root.rglob("*.py") if "internals" not in file.parts):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lang"):
                found += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                found += re.findall("^(?:__pregel|branch:|__root__|__interrupt__)", node.value)

    assert [name for name in found if "._" in name or not name.startswith("lang")] == []
