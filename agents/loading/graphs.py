"""Make a graph of what an entry of `langgraph.json` points to."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph_sdk.runtime import ServerRuntime

from agents.internals.graphs import Graph
from agents.loading.factories import Factory
from agents.loading.importing import LoadError


class _Errors:
    """A manager that caught the graph's error would leave its run neither failed nor paused."""

    caught: BaseException | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.caught = error
            raise

    def raise_any(self) -> None:
        if self.caught is not None:
            raise self.caught


@dataclass(frozen=True)
class GraphSource:
    """`graph` is for reading. To run it, open the source.

    What a context manager opens for its graph, such as a connection, is closed on leaving it and
    may be tied to an event loop. So it is entered anew each time that the graph is called.
    """

    graph: Graph
    factory: Factory | None = None
    make_manager: Callable[[], Any] | None = None
    is_async: bool = False

    @contextmanager
    def opened(self) -> Iterator[Graph]:
        if self.make_manager is None:
            yield self.graph
        else:
            errors = _Errors()
            with self.make_manager() as made, errors.noted():
                yield _compiled(made)
            errors.raise_any()

    @asynccontextmanager
    async def opened_async(self) -> AsyncIterator[Graph]:
        if self.make_manager and self.is_async:
            errors = _Errors()
            async with self.make_manager() as made:
                with errors.noted():
                    yield _compiled(made)
            errors.raise_any()
        else:
            with self.opened() as graph:
                yield graph


def source_of(found: Any, config: RunnableConfig, runtime: ServerRuntime[Any]) -> GraphSource:
    if isinstance(found, Pregel | StateGraph) or not callable(found):
        return GraphSource(_compiled(found))
    return source_from(Factory(found), config, runtime)


def source_from(
    factory: Factory, config: RunnableConfig, runtime: ServerRuntime[Any]
) -> GraphSource:
    make = partial(factory.call, config, runtime)
    made = make()
    if isinstance(made, AbstractAsyncContextManager):
        return GraphSource(asyncio.run(_look_inside(made)), factory, make, is_async=True)
    if isinstance(made, AbstractContextManager):
        with made as graph:
            return GraphSource(_compiled(graph), factory, make)
    if not inspect.iscoroutine(made):
        return GraphSource(_compiled(made), factory)
    graph = _compiled(asyncio.run(made))
    if factory.wants:  # what it opens for the run must be on the run's event loop
        return GraphSource(graph, factory, partial(_awaited, make), is_async=True)
    return GraphSource(graph, factory)


@asynccontextmanager
async def _awaited(make: Callable[[], Any]) -> AsyncIterator[Any]:
    yield await make()


async def _look_inside(manager: AbstractAsyncContextManager[Any]) -> Graph:
    async with manager as graph:
        return _compiled(graph)


def _compiled(found: Any) -> Graph:
    if isinstance(found, StateGraph):
        return found.compile()
    if not isinstance(found, Pregel):
        raise LoadError(f"It is a {type(found).__name__}, not a LangGraph graph.")
    return found
