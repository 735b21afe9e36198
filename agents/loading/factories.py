"""Call a graph's factory with the config and the runtime that it asks for."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph_sdk.runtime import ServerRuntime

from agents.loading.importing import LoadError


class Factory:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.signature = function, inspect.signature(function)
        self.wants: dict[str, str] = {}  # "config" or "runtime", by parameter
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
