"""A tool's parameters: which ones a person reviews, and how stored JSON becomes a call."""

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, NotRequired

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, BaseRunManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from agents.sdk.plain_json import to_json
from agents.sdk.restoring import ABSENT, restore
from approvals.values.changes import problem_in, same

KEY = "idempotency_key"
_PLUMBING_NAMES = {"callbacks", "run_manager"}
_PLUMBING_TYPES = (RunnableConfig, ToolRuntime, Runtime, BaseStore)
_CALLBACK_TYPES = (BaseCallbackHandler, BaseCallbackManager, BaseRunManager)
_Parameter = inspect.Parameter


class Parameters:
    def __init__(self, function: Callable[..., Any], tool: BaseTool | None = None) -> None:
        self.function, self.tool = function, tool
        self.signature = inspect.signature(function)
        self.idempotent = KEY in self.signature.parameters
        self.public = self.signature.replace(
            parameters=[p for p in self.signature.parameters.values() if p.name != KEY]
        )

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name, with defaults, so that the reviewer sees all that will run."""
        bound = self.public.bind(*args, **kwargs)
        bound.apply_defaults()
        values = dict(bound.arguments)
        return values | values.pop(self._catch_all, {}) if self._catch_all else values

    def bind_some(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The same before the tool executes, when LangChain has yet to add its own."""
        missing = self._injected & self.public.parameters.keys() - kwargs.keys()
        return self.bind(
            args,
            dict.fromkeys(missing)
            | {k: v for k, v in kwargs.items() if k != KEY or not self.idempotent},
        )

    def injected_data(self, values: dict[str, Any], *, with_state: bool = False) -> dict[str, Any]:
        """What the node passes under `InjectedToolArg`, which can decide the effect unseen."""
        kinds = self._injection_kinds.items()
        names = (name for name, kind in kinds if with_state or kind is InjectedToolArg)
        return {name: values[name] for name in names if name in values}

    def configs_in(self, values: dict[str, Any]) -> list[Any]:
        hidden = (values[name] for name in sorted(self._injected & values.keys()))
        return [value for value in hidden if isinstance(value, dict) and "configurable" in value]

    def reviewed(self, values: dict[str, Any]) -> dict[str, Any]:
        def refuse(value: Any) -> Any:
            raise TypeError(
                f"{self.function.__name__} was given a {type(value).__name__}, which a reviewer "
                "cannot be shown. Pass data, or mark the parameter Annotated[..., InjectedToolArg]."
            )

        return {k: to_json(v, refuse) for k, v in values.items() if not self._is_hidden(k, v)}

    def _is_hidden(self, name: str, value: Any) -> bool:
        """A `callbacks` that holds data is an argument like any other."""
        if name in _PLUMBING_NAMES and value is not None:
            is_list = isinstance(value, list) and value
            return isinstance(value[0] if is_list else value, _CALLBACK_TYPES)
        return name in self._injected

    def call(self, values: dict[str, Any], stored: dict[str, Any], key: str) -> Any:
        """Call with the stored arguments, and this visit's injected ones."""
        final = {name: values[name] for name in self._injected & values.keys()}
        final |= self._restore(values, stored)
        if self.idempotent:
            final[KEY] = key
        named = {n: final.pop(n) for n in self.signature.parameters if n in final}
        if self._catch_all:
            named[self._catch_all] = final
        bound = inspect.BoundArguments(self.signature, typing.cast(Any, named))
        return self.function(*bound.args, **bound.kwargs)

    def problem_with(self, values: dict[str, Any], stored: dict[str, Any]) -> str | None:
        try:
            self._restore(values, stored)
        except ValidationError as invalid:
            causes = map(problem_in, invalid.errors())
            return f"The tool refuses the edited arguments. {' '.join(causes)}"
        except ValueError as error:
            return f"The edited arguments cannot be passed to the tool. {error}"
        return None

    @cached_property
    def schema(self) -> dict[str, Any]:
        tool = self.tool if self.tool and self.tool.args_schema is not None else None
        schema = tool_schema(tool) if tool else self._adapter.json_schema()
        closed = "properties" in schema and (tool is not None or not self._catch_all)
        return ({"additionalProperties": False} if closed else {}) | schema

    def _restore(self, values: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        # An argument that still reads as stored keeps its exact type.
        shown = self.reviewed(values)
        kept = {k: values[k] for k in stored if k in shown and same(shown[k], stored[k])}
        if len(kept) == len(stored) == len(shown):
            return kept
        model = self.tool.args_schema if self.tool else None
        if isinstance(model, type) and issubclass(model, BaseModel):
            injected = {name: values[name] for name in self._injected & values.keys()}
            typed = dict(model.model_validate(injected | stored | kept, by_name=True))
            typed = {k: v for k, v in typed.items() if k not in self._injected and k != KEY}
        else:
            changed = stored.keys() - kept.keys()
            typed = kept | {k: self._typed(k, stored[k], values.get(k)) for k in changed}
        approved = stored.keys() & typed.keys()
        return typed | {k: restore(stored[k], values.get(k, ABSENT), typed[k]) for k in approved}

    def _typed(self, name: str, value: Any, live: Any) -> Any:
        annotation = self._annotations.get(name, Any)
        if annotation is Any and not isinstance(
            live, bool | int | float | str | list | dict | None
        ):
            annotation = type(live)
        return TypeAdapter(_describable(annotation)).validate_python(value, by_name=True)

    @cached_property
    def _catch_all(self) -> str | None:
        parameters = self.signature.parameters.values()
        return next((p.name for p in parameters if p.kind is _Parameter.VAR_KEYWORD), None)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        """Resolved one by one, since a name imported only for type checking fails them all."""
        hints: dict[str, Any] = {}
        namespace = getattr(inspect.unwrap(self.function), "__globals__", {})
        written = {name: p.annotation for name, p in self.signature.parameters.items()}
        for name, annotation in (written | {"return": self.signature.return_annotation}).items():
            holder = type("Holder", (), {"__annotations__": {name: annotation}})
            with suppress(NameError, TypeError):
                if annotation is not _Parameter.empty:
                    hints |= typing.get_type_hints(holder, namespace, {}, include_extras=True)
        return hints

    @cached_property
    def _injected(self) -> set[str]:
        names = {name for name, hint in self._hints.items() if is_injected(hint)}
        model = self.tool.args_schema if self.tool else None
        if isinstance(model, type) and issubclass(model, BaseModel):
            fields = model.model_fields.items()
            names |= {name for name, field in fields if is_injected(field.rebuild_annotation())}
        names |= {"self", "cls"} & set(list(self.signature.parameters)[:1])
        plumbing = _PLUMBING_NAMES & self.signature.parameters.keys()
        return names | {n for n in plumbing if _describable(self._hints.get(n, Any)) is Any}

    @cached_property
    def _injection_kinds(self) -> dict[str, type]:
        return {
            name: kind
            for name, hint in self._hints.items()
            for mark in getattr(hint, "__metadata__", ())
            if issubclass(kind := mark if isinstance(mark, type) else type(mark), InjectedToolArg)
        }

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        found = {}
        for name, parameter in self.public.parameters.items():
            if name not in self._injected and name != self._catch_all:
                hint = self._hints.get(name, Any)
                many = parameter.kind is _Parameter.VAR_POSITIONAL
                found[name] = _describable(typing.cast(Any, tuple)[hint, ...] if many else hint)
        return found

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        fields: dict[str, Any] = {}
        for name, annotation in self._annotations.items():
            default = self.signature.parameters[name].default
            optional = NotRequired[Annotated[annotation, Field(default=to_json(default))]]
            fields[name] = annotation if default is _Parameter.empty else optional
        return TypeAdapter(typing.cast(Any, TypedDict)(self.function.__name__, fields))


def tool_schema(tool: BaseTool) -> dict[str, Any]:
    """The schema of what the model supplies."""
    model: Any = tool.tool_call_schema
    if isinstance(model, dict):
        return model
    is_current = issubclass(model, BaseModel)
    return dict(model.model_json_schema(by_alias=False) if is_current else model.schema())


def _describable(annotation: Any) -> Any:
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return Any
    return annotation


def is_injected(hint: Any) -> bool:
    origin = typing.get_origin(hint)
    if origin is Annotated:
        return any(
            issubclass(mark if isinstance(mark, type) else type(mark), InjectedToolArg)
            for mark in hint.__metadata__
        ) or is_injected(hint.__origin__)
    options = [option for option in typing.get_args(hint) if option is not type(None)]
    if type(None) in typing.get_args(hint) and len(options) == 1 and origin not in _PLUMBING_TYPES:
        return is_injected(options[0])
    return any((origin or hint) is plumbing for plumbing in _PLUMBING_TYPES)
