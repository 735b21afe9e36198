"""Put functions and LangChain tools behind the gate."""

import functools
import inspect
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import MethodType
from typing import Any, Literal, TypeVar, cast, overload

from langchain_core.tools import BaseTool
from pydantic import ValidationError

from agents.sdk.arguments import KEY, Parameters, tool_schema
from agents.sdk.calls import GUARD, Guard, GuardedCall, guard_of, guards_in
from agents.sdk.host import gate_if_open
from agents.sdk.tool_copies import copy_with_functions
from agents.sdk.visits import current_caller
from approvals.policy.cel.syntax import arguments_read
from approvals.policy.facts import Declaration
from approvals.values.changes import sentence_of

Guardable = TypeVar("Guardable", bound=BaseTool | Callable[..., Any])


@overload
def guarded(target: Guardable, /) -> Guardable: ...
@overload
def guarded(
    *,
    cost: float | Decimal | str = ...,
    currency: str = ...,
    reversibility: Literal["reversible", "partial", "irreversible"] = ...,
    impact: str | int = ...,
    confidence: float | str = ...,
    tags: Iterable[str] = ...,
    secret: Iterable[str] = ...,
    key: str = ...,
    resumable: bool = ...,
) -> Callable[[Guardable], Guardable]: ...
def guarded(
    target: Any = None,
    /,
    *,
    cost: float | Decimal | str | None = None,
    currency: str | None = None,
    reversibility: str | None = None,
    impact: str | int | None = None,
    confidence: float | str | None = None,
    tags: Iterable[str] = (),
    secret: Iterable[str] = (),
    key: str | None = None,
    resumable: bool | None = None,
) -> Any:
    """Put a function or a LangChain tool under the risk policy.

    `cost`, its `currency`, `impact` (internal, limited, broad, or a head count) and `confidence`
    (0 to 1) may be expressions such as `args.amount`. Left out, a tool is scored as free,
    irreversible, of limited impact and 90% sure. `secret` names arguments to mask.
    `key`, an expression, identifies a call whose other arguments vary when its node runs again.
    `resumable` lets a tool that pauses part-way start again from its top without a review.
    A parameter named `idempotency_key` is filled in by the gate and hidden from callers.
    """
    facts = {
        "cost": cost,
        "currency": currency,
        "reversibility": reversibility,
        "impact": impact,
        "confidence": confidence,
    }
    replay = {"key": key, "resumable": resumable}
    lists = {"tags": _names(tags), "secret": _names(secret)}
    try:
        declared = Declaration.model_validate(facts | replay | lists)
    except ValidationError as invalid:
        causes = (f"{error['loc'][0]}: {sentence_of(error)}" for error in invalid.errors())
        raise ValueError(f"guarded() {' '.join(causes)}") from None

    def decorate(target: Any) -> Any:
        in_node = gate_if_open() is not None and bool(current_caller().visit.task)
        if isinstance(target, BaseTool):
            wrapped: Any = guard_tool(target, declared, in_node=in_node)
            known: set[str] | None = set(tool_schema(wrapped).get("properties", ()))
        elif not hasattr(target, "__name__"):
            raise TypeError("guarded() needs a function with a name. Wrap this one in a def.")
        elif target.__name__ in ("_run", "_arun"):
            raise TypeError("Guard a tool class by its instance: guarded(...)(MyTool()).")
        else:
            wrapped = _wrap(Guard(target.__name__, declared, Parameters(target), in_node))
            parameters = inspect.signature(target).parameters.values()
            takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
            known = None if takes_any else {p.name for p in parameters}
        for fact, names in (("secret", lists["secret"]), ("key", arguments_read(key or ""))):
            if known is not None and (unknown := set(names) - known):
                raise ValueError(f"guarded() {fact}: there is no parameter {min(unknown)!r}.")
        return wrapped

    return decorate if target is None else decorate(target)


def guard_tool(
    tool: BaseTool, declared: Declaration | None = None, *, in_node: bool = False
) -> BaseTool:
    """A copy of the tool that passes the gate once, even if its function was already guarded."""
    copy, functions = copy_with_functions(tool)
    for field, function in functions.items():
        guard = Guard(tool.name, declared, Parameters(function, copy), in_node)
        if old := guard_of(function):
            inner = old.parameters.function
            if getattr(function, "__wrapped__", None) is not inner:
                continue  # another decorator sits around the gate, and must stay there
            if inspect.ismethod(function):
                inner = MethodType(inner, function.__self__)
            guard = Guard(tool.name, declared or old.declared, Parameters(inner, copy), old.in_node)
        vars(copy)[field] = _wrap(guard)
    return copy


def describe_tool(tool: BaseTool) -> tuple[str, Declaration | None, dict[str, Any]]:
    """Its name under the policy, its declared facts and its schema."""
    if (guard := next(iter(guards_in(tool)), None)) is None:
        return tool.name, None, tool_schema(tool)
    return tool.name, guard.declared, guard.parameters.schema


def _wrap(guard: Guard) -> Callable[..., Any]:
    function = guard.parameters.function

    def call(*args: Any, **kwargs: Any) -> Any:
        return GuardedCall(guard, args, kwargs).run()

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await GuardedCall(guard, args, kwargs).run_async()

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{guard.name} is a generator, whose effects would come after the gate.")
    wrapper = functools.wraps(function)(
        call_async if inspect.iscoroutinefunction(function) else call
    )
    cast(Any, wrapper).__signature__ = guard.parameters.public
    wrapper.__annotations__ = {k: v for k, v in wrapper.__annotations__.items() if k != KEY}
    setattr(wrapper, GUARD, guard)
    return wrapper


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
