"""A capability for Pydantic AI agents."""

import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from hitl_client import secret_names
from hitl_client.arguments import Args, JsonCall, as_input
from hitl_client.client import Client
from hitl_client.errors import ActionRejected, invalid_edit, refuse_unreviewable
from hitl_client.plain_json import fields_of, same
from hitl_client.protocol import STOPPED_PART_WAY
from hitl_client.review import StillPending, describe, with_note

_written: ContextVar[str] = ContextVar("hitl_written_arguments", default="{}")


@dataclass
class ReviewCapability(AbstractCapability[Any]):
    """Puts every tool call to review.

    With `durable`, a call that needs a person is deferred instead of waiting.
    `unreviewed` names the provider's own tools that the agent may have.
    """

    client: Client
    _: KW_ONLY
    timeout: float | None = None
    durable: bool = False
    unreviewed: Collection[str] = ()

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`: other capabilities could change the arguments inside that.
        return _ReviewedToolset(toolset, self)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        hosted = {tool.kind for tool in request_context.model_request_parameters.native_tools}
        refuse_unreviewable(hosted - {"tool_search"}, self.unreviewed)  # that only finds tools
        for tool in request_context.model_request_parameters.function_tools:
            names = secret_names.in_schema(tool.parameters_json_schema)
            self.client._note_secrets(tool.name, names)
        return request_context

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        args: Args,
        handler: Callable[[Args], Awaitable[Any]],
        **_: Any,
    ) -> Any:
        """The toolset gets only validated arguments, whose defaults may differ each time."""
        before = _written.set(json.dumps(call.args_as_dict(), sort_keys=True, default=str))
        try:
            return await handler(args)
        finally:
            _written.reset(before)


@dataclass
class _ReviewedToolset(WrapperToolset[Any]):
    options: ReviewCapability

    async def call_tool(
        self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        schema = {} if _is_unwrapped(tool, tool_args) else tool.tool_def.parameters_json_schema
        # An Iterable is validated as it is read, and can be read only once.
        read = {key: list(v) if isinstance(v, Iterator) else v for key, v in tool_args.items()}
        call = JsonCall(name, as_input(tool_args := deepcopy(read)), schema)
        self.options.client._note_secrets(name, secret_names.in_value(tool_args))
        # What follows the call differs between a pause and its resumption.
        replies = [(at, m) for at, m in enumerate(ctx.messages, 1) if m.kind == "response"]
        end, reply = replies[-1] if replies else (len(ctx.messages), None)
        # Some providers number calls from 1 in each reply, so the call's own id is not enough.
        origin = [reply.run_id, reply.timestamp.timestamp()] if reply else [ctx.run_id]
        review = self.options.client._review(
            name,
            call.shown,
            timeout=self.options.timeout,
            session=(reply and reply.conversation_id) or ctx.conversation_id,
            messages=[each for message in ctx.messages[:end] for each in _plain(message)],
            identity=[*origin, ctx.tool_call_id, _written.get()] if self.options.durable else None,
        )

        async def run(approved: Args) -> Any:
            is_edited = not same(approved, call.shown)
            args = await _validated(call, approved, ctx, tool) if is_edited else tool_args
            return await self.wrapped.call_tool(name, args, ctx, tool)

        try:
            done = await review.arun(run, _describe)
        except StillPending as pending:
            raise ApprovalRequired(pending.details) from None
        except ActionRejected as rejected:
            raise ToolFailed(str(rejected)) from None
        return _noted(done.result, done.note) if done.note else done.result


def _is_unwrapped(tool: ToolsetTool[Any], args: Args) -> bool:
    """A tool whose one parameter is a model has that model's schema, and gets it by name."""
    if len(args) != 1:
        return False
    ((name, value),) = args.items()
    if isinstance(value, dict):  # a TypedDict, unless the schema has or allows that name
        schema = tool.tool_def.parameters_json_schema
        return name not in schema.get("properties", args) and name not in json.loads(_written.get())
    return fields_of(value) is not None


async def _validated(
    call: JsonCall, approved: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> Args:
    def validate(args: Args) -> Args:
        text, context = json.dumps(args), ctx.validation_context
        return dict(tool.args_validator.validate_json(text, context=context))

    def as_shown(args: Args) -> Args:
        return dict(call.with_defaults(as_input(validate(args)), call.schema))

    written = json.loads(_written.get())
    if not call.schema and written.keys() != call.args.keys():
        written = dict.fromkeys(call.args, written)
    try:
        args = validate(JsonCall(call.tool, written, call.schema, as_shown).to_run(approved))
        if tool.args_validator_func:
            with suppress(ApprovalRequired):  # it has just had one
                if inspect.isawaitable(checking := tool.args_validator_func(ctx, **args)):
                    await checking
    except (ValueError, ModelRetry, ToolFailed) as error:
        raise invalid_edit(call.tool, error) from None
    return args


def _describe(outcome: Any) -> tuple[str, Any]:
    match outcome:
        case ApprovalRequired():
            return "failed", STOPPED_PART_WAY
        case CallDeferred():
            return "succeeded", "The tool handed the call on, for its result to come later."
        case parts.ToolReturn():
            return "succeeded", outcome.return_value
    return describe(outcome)


def _noted(result: Any, note: str) -> Any:
    if isinstance(result, parts.ToolReturn):
        return replace(result, return_value=_noted(result.return_value, note))
    items = result if isinstance(result, list) else [result]
    if any(isinstance(item, parts.BinaryContent | parts.FileUrl) for item in items):
        return [*items, note]  # as text, a picture or a file would be lost
    return with_note(parts.ToolReturnPart("", result).model_response_str(), note)


def _plain(message: parts.ModelMessage) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        match part:
            case parts.SystemPromptPart():
                yield {"role": "system", "content": part.content}
            case parts.UserPromptPart():
                items = [part.content] if isinstance(part.content, str) else part.content
                yield {"role": "user", "content": [_block(item) for item in items]}
            case parts.TextPart():
                yield {"role": "assistant", "content": part.content}
            case parts.BaseToolCallPart():
                call = {"id": part.tool_call_id, "name": part.tool_name, "args": part.args}
                yield {"role": "assistant", "content": "", "tool_calls": [call]}
            case parts.BaseToolReturnPart():
                failed = {} if part.outcome == "success" else {"status": "error"}
                yield _result(part.tool_call_id, part.model_response_str()) | failed
            case parts.RetryPromptPart():
                yield _result(part.tool_call_id, part.model_response()) | {"status": "error"}


def _result(call_id: str, text: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _block(item: Any) -> Any:
    match item:
        case str() | parts.TextContent():
            return {"type": "text", "text": getattr(item, "content", item)}
        case parts.BinaryContent():
            return {"type": "image" if item.is_image else "file", "url": item.data_uri}
        case parts.FileUrl():
            return {"type": "file", "url": item.url}
    return {"type": item.kind}
