"""What a LangChain tool takes: its schema, its secrets and its validation."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool, Tool
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel, create_model

from hitl_client import secret_names
from hitl_client.arguments import Args, as_input
from hitl_client.plain_json import input_names


def schema_of(tool: BaseTool | None) -> Args:
    if tool is None or (isinstance(tool, Tool) and not tool.args_schema):  # it takes one text
        return {}
    model: Any = tool.tool_call_schema
    if isinstance(model, dict):
        return model
    return dict(model.model_json_schema() if issubclass(model, BaseModel) else model.schema())


def secrets_of(tool: BaseTool | None, schema: Args) -> set[str]:
    # LangChain leaves a field's extras out of the schemas that it makes.
    sources = (getattr(tool, name, None) for name in ("args_schema", "func", "coroutine"))
    declared = map(secret_names.in_annotations, filter(_has_annotations, sources))
    return secret_names.in_schema(schema).union(*declared)


def _has_annotations(source: Any) -> bool:
    return inspect.isclass(source) or inspect.isroutine(source)


def validator_of(request: ToolCallRequest) -> Callable[[Args], Args] | None:
    tool = request.tool
    model: Any = tool and tool.args_schema
    if not tool or model is None or isinstance(model, dict):
        return None
    # The schema that the language model gets has no injected arguments, and no validators either.
    names = input_names(model)
    injected = frozenset(names.keys() - input_names(tool.tool_call_schema).keys())

    def validated(args: Args) -> Args:
        given = _with_injected(args, request, tool) if injected else args
        if hasattr(model, "model_fields"):
            valid: Any = _needing_none_of(injected, model).model_validate(given)
            were_set = valid.model_fields_set
        else:
            valid = model.parse_obj(given)
            were_set = valid.__fields_set__
        made_up = {"args", "kwargs"} - were_set  # for a function's *args and **kwargs
        return {names.get(k, k): as_input(v) for k, v in valid if k not in injected | made_up}

    return validated


def _with_injected(args: Args, request: ToolCallRequest, tool: BaseTool) -> Args:
    """A validator may read the state."""
    call: Any = request.tool_call | {"args": args}
    given: Args = ToolNode([tool])._inject_tool_args(call, request.runtime, tool)["args"]
    return given


@lru_cache(maxsize=1_000)
def _needing_none_of(names: frozenset[str], model: type[BaseModel]) -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(names, (Any, None))
    return create_model(model.__name__, __base__=model, **fields) if names else model
