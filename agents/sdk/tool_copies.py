"""Copy a LangChain tool of any class, so that the gate can go around the functions in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature, unwrap
from typing import Annotated, Any

from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool
from langchain_core.tools.base import get_all_basemodel_annotations
from pydantic import BaseModel, create_model

from agents.sdk.arguments import KEY, is_injected, tool_schema
from agents.sdk.executions import current_execution

_ENTRY_POINTS = ("invoke", "ainvoke", "run", "arun")
_ORIGINAL = "_hitl_original"
_HOLD_FUNCTIONS = (StructuredTool, Tool)


def copy_with_functions(tool: BaseTool) -> tuple[BaseTool, dict[str, Callable[..., Any]]]:
    """The copy keeps its class, whose checks must still run. The functions are by attribute."""
    if bypasses_run(tool):
        tool = _invoker_of(tool)
    cls = type(tool)
    holds_functions = any((cls._run, cls._arun) == (c._run, c._arun) for c in _HOLD_FUNCTIONS)
    if holds_functions:
        names, schema = ["func", "coroutine"], tool.args_schema
    else:
        names = ["_run"] if cls._arun is BaseTool._arun else ["_run", "_arun"]
        schema = tool.args_schema or tool.get_input_schema()
    functions = {name: function for name in names if (function := getattr(tool, name))}
    copy = tool.model_copy(update={"args_schema": _without_key(schema)})
    if not holds_functions:
        vars(copy).setdefault(_ORIGINAL, tool)
    return copy, functions


@contextmanager
def following_original(copy: BaseTool) -> Iterator[None]:
    """`_run` changes the tool that it came from, and the copy's checks must see that."""
    original = vars(vars(copy).get(_ORIGINAL, copy))
    before = dict(original)
    try:
        yield
    finally:
        vars(copy).update({k: v for k, v in original.copy().items() if v is not before.get(k)})


def bypasses_run(tool: BaseTool) -> bool:
    """Its class has an `invoke` or a `run` of its own, which does not go on to LangChain's."""
    own = [cls for cls in type(tool).__mro__ if cls not in (*_HOLD_FUNCTIONS, *BaseTool.__mro__)]
    methods = (vars(cls)[name] for cls in own for name in _ENTRY_POINTS if name in vars(cls))
    return any("super" not in unwrap(method).__code__.co_names for method in methods)


def _invoker_of(tool: BaseTool) -> StructuredTool:
    """Stands before a tool that we cannot get inside, and so sees its arguments unvalidated."""

    def request(args: dict[str, Any]) -> Any:
        execution = current_execution()
        if execution is None or execution.call_id is None:
            return args
        return {"type": "tool_call", "name": tool.name, "args": args, "id": execution.call_id}

    def invoke(**args: Any) -> Any:
        return tool.invoke(request(args))

    async def ainvoke(**args: Any) -> Any:
        return await tool.ainvoke(request(args))

    annotations = get_all_basemodel_annotations(tool.get_input_schema())
    injected = {name: hint for name, hint in annotations.items() if is_injected(hint)}
    named = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=injected[name]) for name in injected
    ]
    functions: list[Any] = [invoke, ainvoke]
    for function in functions:
        function.__signature__ = Signature([*named, Parameter("arguments", Parameter.VAR_KEYWORD)])
        function.__annotations__ = injected
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        return_direct=tool.return_direct,
        args_schema=tool_schema(tool),
        func=invoke,
        coroutine=ainvoke,
    )


def _without_key(schema: Any) -> Any:
    if isinstance(schema, type) and issubclass(schema, BaseModel) and KEY in schema.model_fields:
        hidden: Any = {KEY: (Annotated[Any, InjectedToolArg], None)}
        return create_model(schema.__name__, __base__=schema, __doc__=schema.__doc__, **hidden)
    return schema
