"""Make a graph of what an entry of `langgraph.json` points to."""

import inspect
import typing
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph_sdk.runtime import ServerRuntime

from agents.event_loop import run_async
from agents.internals.graphs import Graph
from agents.loading.importing import LoadError


class Factory:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.signature = function, inspect.signature(function)
        self.wants: dict[str, str] = {}  # "config" or "runtime", by parameter
        self.makes_new_stores = False  # until two calls have shown it
        unknown = []
        for name, parameter in self.signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if wanted := _wanted_by(parameter):
                self.wants[name] = wanted
            elif parameter.default is parameter.empty:
                unknown.append(name)
        if len(unknown) == 1 and "config" not in self.wants.values():
            self.wants[unknown.pop()] = "config"
        if unknown:
            raise LoadError(
                f"Its factory needs {' and '.join(unknown)}. "
                "A factory is given a config, a runtime, both or nothing."
            )

    @property
    def context_type(self) -> Any:
        """The X of `runtime: ServerRuntime[X]`, or None."""
        for name in (name for name, wanted in self.wants.items() if wanted == "runtime"):
            hint = self.signature.parameters[name].annotation
            with suppress(NameError, TypeError):  # a name may be imported for type checkers alone
                hint = typing.get_type_hints(self.function).get(name, hint)
            return next((arg for arg in typing.get_args(hint)[:1] if isinstance(arg, type)), None)
        return None

    def key_of(self, store: BaseStore) -> str | None:
        """Its key in a dict of stores or graphs that the factory picks from, as for each tenant."""
        function = inspect.unwrap(self.function)
        if not (self.wants and inspect.isfunction(function)):
            return None
        variables = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        keys = (
            str(key)
            for choices in variables.values()
            if isinstance(choices, dict)
            for key, held in list(choices.items())
            if held is store or (isinstance(held, Pregel) and held.store is store)
        )
        return min(keys, default=None)

    def call(self, config: RunnableConfig, runtime: ServerRuntime[Any]) -> Any:
        own_copy = config | {"configurable": dict(config["configurable"])}
        offered = {"config": own_copy, "runtime": runtime}
        bound = self.signature.bind_partial()
        bound.arguments.update({name: offered[wanted] for name, wanted in self.wants.items()})
        return self.function(*bound.args, **bound.kwargs)


def _wanted_by(parameter: inspect.Parameter) -> str | None:
    """By its type, or else its name. `config: Settings = DEFAULTS` is the factory's own affair."""
    hint = "" if parameter.annotation is parameter.empty else str(parameter.annotation)
    if "ServerRuntime" in hint:
        return "runtime"
    if "RunnableConfig" in hint:
        return "config"
    is_vague = not hint or any(word in hint for word in ("dict", "Dict", "Mapping", "Any"))
    is_open = parameter.default is parameter.empty or (is_vague and not parameter.default)
    return parameter.name if is_open and parameter.name in ("config", "runtime") else None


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
        return GraphSource(run_async(_look_inside(made)), factory, make, is_async=True)
    if isinstance(made, AbstractContextManager):
        with made as graph:
            return GraphSource(_compiled(graph), factory, make)
    if not inspect.iscoroutine(made):
        return GraphSource(_compiled(made), factory)
    graph = _compiled(run_async(made))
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
