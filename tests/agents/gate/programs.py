"""Random node programs, and the world that they act on.

A program is a list of statements, which `Node` interprets. What a statement asks for may drift:
its customer and its note depend on how often the outermost node has been entered. Every effect and
everything that a statement is handed back is written in `World`, which the product cannot see.
"""

import asyncio
import inspect
import threading
from dataclasses import dataclass, field
from typing import Any, TypedDict

from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt

from hitl_site.sdk import ActionRejected, ask, guarded
from tests.agents.kit import Killed

CUSTOMERS = ("ann", "bob", "cy")
# `pay` waits for a person, an exemption lets `tip` run alone, and `look` is harmless.
POLICY = """
spot_check_rate: 0
rules: [{name: tips, when: 'tool == "tip"', then: auto, exempt: true}]
"""
LEAVES = ("pay", "pay", "pay", "keyed", "tip", "look", "twice", "loop", "ask", "interrupt")
NESTS = ("parallel", "nested", "subgraph", "task", "careless", "retrying")


@dataclass(frozen=True)
class Statement:
    kind: str
    site: str  # its place in the program, such as 2.0
    customers: tuple = ()  # one for each visit, and the last for ever. Empty means its caller's
    has_clock: bool = False  # its note differs in every visit
    body: tuple = ()


def random_program(random, site="", depth=0, may_stumble=True):
    def statement(number):
        kind = random.choice(LEAVES + ("flaky",) * may_stumble + NESTS * (depth < 2))
        # An error in a tool without a key rightly fails the run, which would end the test early.
        inner = may_stumble and kind not in ("nested", "retrying")
        here = f"{site}{number}"
        drift = random.choice([0, 0, 1, 1, 3, 5]) if depth else random.choice([1, 1, 3, 5])
        return Statement(
            kind,
            here,
            customers=tuple(random.choices(CUSTOMERS, k=drift)),
            has_clock=random.random() < (0.7 if kind == "keyed" else 0.15),
            body=random_program(random, f"{here}.", depth + 1, inner) if kind in NESTS else (),
        )

    return tuple(map(statement, range(random.randint(1, 3 if depth else 4))))


@dataclass
class World:
    visits: int = -1
    effects: list = field(default_factory=list)  # each (tool, arguments)
    received: list = field(default_factory=list)  # each (tool, what was asked, what came back)
    stumbled: set = field(default_factory=set)
    fuse: int | None = None  # the worker dies when this many more points have been passed
    lock: Any = field(default_factory=threading.Lock)

    def pass_point(self):
        with self.lock:
            if self.fuse is not None:
                self.fuse -= 1
                if self.fuse < 0:
                    raise Killed

    def have_effect(self, tool, **args):
        self.pass_point()
        self.effects.append((tool, args))
        self.pass_point()
        return args


class Child(TypedDict, total=False):
    site: str
    customer: str
    note: str
    served: dict


class Order:
    def __init__(self, fields):
        vars(self).update(fields)


class Node:
    """Written once with `await`. Its sync form never really waits, so it needs no event loop."""

    def __init__(self, world, *, is_async):
        self.world, self.is_async = world, is_async
        self.tools = {
            "pay": self._tool("pay"),
            "tip": self._tool("tip"),
            "keyed": self._tool("keyed", key="args.site + args.customer"),
            "look": self._tool("look", reversibility="reversible", impact="internal"),
        }
        self.bodies = {}

        async def nested(site: str, customer: str, note: str, amount: int):
            done = world.have_effect(
                "nested", site=site, customer=customer, note=note, amount=amount
            )
            await self.run(self.bodies[site], customer)
            return done

        self.tools["nested"] = guarded(self._native(nested))

    def graph(self, program):
        async def work(state):
            self.world.visits += 1
            await self.run(program, CUSTOMERS[0])

        retry = RetryPolicy(initial_interval=0, jitter=False, max_attempts=50)
        builder = StateGraph(Child).add_node("work", self._native(work), retry_policy=retry)
        return builder.add_edge(START, "work").compile()

    async def run(self, program, customer):
        for statement in program:
            await self.step(statement, customer)

    async def step(self, statement, inherited):
        kind, site, visits = statement.kind, statement.site, self.world.visits
        drifts = statement.customers
        customer = drifts[min(visits, len(drifts) - 1)] if drifts else inherited
        asked = {"site": site, "customer": customer, "note": f"{visits}" * statement.has_clock}
        if kind in ("pay", "keyed", "tip", "look", "nested"):
            self.bodies[site] = statement.body
            await self.call(kind, asked)
        elif kind in ("twice", "loop"):
            at = CUSTOMERS.index(customer)
            for each in [customer] * 2 if kind == "twice" else (CUSTOMERS * 2)[at : at + 2]:
                await self.call("pay", asked | {"customer": each, "note": ""})
        elif kind in ("ask", "interrupt"):
            answer = ask(" ".join(asked.values())) if kind == "ask" else interrupt(asked)
            self.world.received.append((kind, asked, answer))
        elif kind == "flaky":
            if site not in self.world.stumbled:
                self.world.stumbled.add(site)
                raise ConnectionError(site)
        else:
            await getattr(self, f"_{kind}")(statement.body, asked)

    async def call(self, tool, asked):
        try:
            result = await _awaited(self.tools[tool](**asked, amount=10))
        except ActionRejected as rejected:
            result = rejected.reason
        self.world.received.append((tool, asked, result))

    async def _parallel(self, body, asked):
        steps = [self.step(statement, asked["customer"]) for statement in body]
        if self.is_async:
            outcomes = await asyncio.gather(*steps, return_exceptions=True)
        else:
            with ContextThreadPoolExecutor() as pool:
                outcomes = [done.exception() for done in [pool.submit(_finish, s) for s in steps]]
        errors = [outcome for outcome in outcomes if outcome]
        for error in sorted(errors, key=lambda error: not isinstance(error, Killed)):
            raise error

    async def _subgraph(self, body, asked):
        builder = StateGraph(Child).add_node("serve", self._serving(body))
        child = builder.add_edge(START, "serve").compile()
        state = await child.ainvoke(asked) if self.is_async else child.invoke(asked)
        self.world.received.append(("subgraph", asked, state["served"]))

    async def _task(self, body, asked):
        """It is told whom to serve by data, by an object, or by what it closes over."""
        serve, form = self._serving(body), len(body) % 3

        async def from_object(order):
            return await _awaited(serve(vars(order)))

        async def from_closure(_):
            return await _awaited(serve(asked))

        function = (serve, self._native(from_closure), self._native(from_object))[form]
        future = task(function)((asked, None, Order(asked))[form])
        state = await future if self.is_async else future.result()
        self.world.received.append(("task", asked, state["served"]))

    def _serving(self, body):
        async def serve(state):
            await self.call("pay", {name: state[name] for name in ("site", "customer", "note")})
            await self.run(body, state["customer"])
            return {"served": {name: state[name] for name in ("site", "customer", "note")}}

        return self._native(serve)

    async def _careless(self, body, asked):
        try:
            await self.run(body, asked["customer"])
        except ConnectionError:
            raise
        except Exception as error:
            self.world.received.append(("swallowed", asked, repr(error)))

    async def _retrying(self, body, asked):
        async def attempt(customer):
            await self.run(body, customer)

        runnable = RunnableLambda(self._native(attempt)).with_retry(wait_exponential_jitter=False)
        await _awaited((runnable.ainvoke if self.is_async else runnable.invoke)(asked["customer"]))

    def _tool(self, name, **declared):
        async def tool(site: str, customer: str, note: str, amount: int):
            return self.world.have_effect(
                name, site=site, customer=customer, note=note, amount=amount
            )

        tool.__name__ = name
        return guarded(**declared)(self._native(tool))

    def _native(self, function):
        if self.is_async:
            return function

        def sync(*args, **kwargs):
            return _finish(function(*args, **kwargs))

        sync.__name__, sync.__signature__ = function.__name__, inspect.signature(function)
        return sync


async def _awaited(result):
    return await result if inspect.isawaitable(result) else result


def _finish(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise AssertionError("It needed an event loop.")
