"""Graphs that misbehave, and one whose tool takes as long as a test wants."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
import time

import books
from langgraph.graph import START, StateGraph

from hitl_site.sdk import guarded

_WITH_THE_GIL = ctypes.PyDLL(None)


def keep_busy():
    while True:
        pass


def block(*_):
    threading.Event().wait()


def block_in_two_branches():
    graph = StateGraph(dict).add_node("a", block).add_node("b", block)
    graph.add_edge(START, "a").add_edge(START, "b").compile().invoke({})


MISCHIEF = {
    "blocks": block,
    "blocks in branches": block_in_two_branches,
    "spins": keep_busy,
    "keeps the GIL": lambda: _WITH_THE_GIL.sleep(100_000),
    "kills": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def misbehave(state):
    books.write(state["case"], "tried", state["how"], pid=os.getpid())
    if not (books.FOLDER / f"{state['case']}.mended").exists():
        MISCHIEF[state["how"]]()


def wait_for_release(case, gil_seconds, **details):
    books.write(case, "effect", "slow", **details)
    _WITH_THE_GIL.sleep(gil_seconds)
    while not is_released(case):
        time.sleep(0.2)
    return "done"


@guarded(cost=0, reversibility="reversible", impact="internal")
def slow_tool(case: str, gil_seconds: int) -> str:
    return wait_for_release(case, gil_seconds, pid=os.getpid())


@guarded(cost=0, reversibility="reversible", impact="internal")
def slow_tool_with_key(case: str, gil_seconds: int, idempotency_key: str) -> str:
    return wait_for_release(case, gil_seconds, pid=os.getpid(), key=idempotency_key)


def work_slowly(state):
    tool = slow_tool_with_key if state.get("keyed") else slow_tool
    return {"result": tool(state["case"], state.get("gil_seconds", 0))}


async def block_the_loop(state):
    misbehave(state)


async def block_until_released(state):
    return wait_unguarded(state)


@guarded(cost=0, reversibility="reversible", impact="internal")
async def late_tool(case: str) -> None:
    await wait_async({"case": case})
    books.write(case, "effect", "late")


async def work_late(state):
    await late_tool(state["case"])


@guarded(cost=0, reversibility="reversible", impact="internal")
def run_program(case: str) -> None:
    until_released = f"until [ -e '{books.FOLDER}/{case}.released' ]; do sleep 0.2; done"
    with subprocess.Popen(["sh", "-c", until_released]) as program:
        books.write(case, "waiting", "program", pid=os.getpid(), program=program.pid)
    assert program.returncode == 0


def end_a_child(state):
    child = multiprocessing.get_context("fork").Process(target=block)
    child.start()
    while child.is_alive():
        child.terminate()
        child.join(0.2)
    return {"status": child.exitcode}


def wait_unguarded(state):
    """As for a model. Each process gives its own answer."""
    books.write(state["case"], "waiting", "node", pid=os.getpid())
    while not is_released(state["case"]):
        time.sleep(0.2)
    return state | {"answered_by": os.getpid()}


async def wait_async(state):
    books.write(state["case"], "waiting", "node", pid=os.getpid())
    while not is_released(state["case"]):
        await asyncio.sleep(0.2)
    return state


def is_released(case):
    names = ("released", f"released-{os.getpid()}")
    return any((books.FOLDER / f"{case}.{name}").exists() for name in names)


def one_node(node):
    return StateGraph(dict).add_node("node", node).add_edge(START, "node")


runaway = one_node(misbehave).compile()
runaway_async = one_node(block_the_loop).compile()
waiting = one_node(wait_unguarded).compile()
waiting_async = one_node(wait_async).compile()
slow = one_node(work_slowly).compile()
blocking = one_node(block_until_released).compile()
late = one_node(work_late).compile()
program = one_node(lambda state: run_program(state["case"])).compile()
parent = one_node(end_a_child).compile()
circle = one_node(lambda state: state).add_edge("node", "node").compile()
circle = circle.with_config(recursion_limit=50)
