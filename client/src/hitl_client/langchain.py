"""Middleware for LangChain agents that run in their own environment."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import set_config_context
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from hitl_client.arguments import JsonCall
from hitl_client.client import Client
from hitl_client.errors import ActionRejected, refuse_unreviewable
from hitl_client.langchain_tools import schema_of, secrets_of, validator_of
from hitl_client.plain_json import as_text, described, same
from hitl_client.protocol import STOPPED_PART_WAY
from hitl_client.review import Reply, StillPending, describe, with_note

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Any]

_SUPERSEDED = "It did not run. Later middleware changed the call, which made it a new action."
_approved: ContextVar["_Call | None"] = ContextVar("hitl_approved_call", default=None)


class ReviewMiddleware(AgentMiddleware[Any, Any]):
    """Puts every tool call to review, those of sub-agents too.

    With `durable`, a call that needs a person interrupts the run instead of waiting.
    `unreviewed` names the provider's own tools that the agent may have.
    """

    def __init__(
        self,
        client: Client,
        *,
        timeout: float | None = None,
        durable: bool = False,
        unreviewed: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.client, self.timeout = client, timeout
        self.durable, self.unreviewed = durable, unreviewed

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        self._check_tools(request)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[..., Awaitable[Any]]
    ) -> Any:
        self._check_tools(request)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        return _Call(self, request).run(handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        return await _Call(self, request).arun(handler)

    def _check_tools(self, request: ModelRequest[Any]) -> None:
        hosted = (tool for tool in request.tools if isinstance(tool, dict))
        names = (tool.get("name") or tool.get("type") or "/".join(tool) for tool in hosted)
        refuse_unreviewable(names, self.unreviewed)
        for tool in request.tools:
            if isinstance(tool, BaseTool):
                self.client._note_secrets(tool.name, secrets_of(tool, schema_of(tool)))


class _Call:
    """`outer` is the approved call during which this one reached its tool with no review."""

    def __init__(
        self, options: ReviewMiddleware, request: ToolCallRequest, outer: "_Call | None" = None
    ) -> None:
        self.options, self.request, self.name = options, request, _tool_name(request)
        schema, written = schema_of(request.tool), request.tool_call["args"]
        self.args = JsonCall(self.name, written, schema, validator_of(request))
        options.client._note_secrets(self.name, secrets_of(request.tool, schema))
        self.unused_approval: dict[str, Any] | None = None  # the arguments that may run, once
        self.outcome: Any = None  # of that one execution, which later middleware may replace
        if outer and outer.outcome is None and outer.request.runtime is request.runtime:
            outer.outcome = self._message(_SUPERSEDED, status="error")
        settings = request.runtime.config.get("configurable", {})
        # A pause would start the outer call again from its top, so this one waits instead.
        pauses = options.durable and outer is None
        if pauses and not settings.get("__pregel_checkpointer"):
            raise ValueError("ReviewMiddleware(durable=True) needs an agent with a checkpointer.")
        messages, call_id = _up_to_call(request), request.tool_call["id"]
        self.thread: Any = settings.get("thread_id", outer and outer.thread)
        # Some providers number calls from 1 in each reply, so the call's own id is not enough.
        identity = [self.thread, len(messages), *(last.id for last in messages[-1:]), call_id]
        identity.append(json.dumps(described(written), sort_keys=True))
        self.review = options.client._review(
            self.name,
            self.args.shown,
            timeout=options.timeout,
            session=self.thread,
            messages=[_plain(message) for message in messages],
            identity=identity if pauses else None,
        )

    def run(self, handler: Handler) -> Result:
        def execute(args: dict[str, Any]) -> Any:
            with self._executing(args) as request:
                return handler(request)

        try:
            return self._result(self.review.run(execute, self._describe))
        except (ActionRejected, StillPending) as stop:
            return self._stopped(stop)

    async def arun(self, handler: Handler) -> Result:
        async def execute(args: dict[str, Any]) -> Any:
            with self._executing(args) as request:
                return await handler(request)

        try:
            return self._result(await self.review.arun(execute, self._describe))
        except (ActionRejected, StillPending) as stop:
            return self._stopped(stop)

    def use_approval(self, request: ToolCallRequest) -> bool:
        approved, self.unused_approval = self.unused_approval, None
        is_the_tool = approved is not None and _tool_name(request) == self.name
        return is_the_tool and same(approved, described(request.tool_call["args"]))

    @contextmanager
    def _executing(self, args: dict[str, Any]) -> Iterator[ToolCallRequest]:
        tool_call: Any = self.request.tool_call | {"args": self.args.to_run(args)}
        request = self.request.override(tool_call=tool_call)
        self.unused_approval = described(request.tool_call["args"])
        before = _approved.set(self)
        try:
            yield request
        finally:
            _approved.reset(before)

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.outcome = error
            raise

    def _describe(self, outcome: Any) -> tuple[str, Any]:
        return _describe(outcome if self.outcome is None else self.outcome)

    def _stopped(self, stop: ActionRejected | StillPending) -> ToolMessage:
        if isinstance(stop, ActionRejected):
            return self._message(str(stop), status="error")
        # Python 3.10 does not pass the config on to async code, and `interrupt` reads it.
        with set_config_context(self.request.runtime.config) as context:
            while True:  # a resume value decides nothing, so each is passed over
                context.run(interrupt, stop.details)

    def _result(self, reply: Reply) -> Result:
        result = reply.result if reply.ran else self._message(as_text(reply.result))
        noted: Result = self._noted(result, reply.note) if reply.note else result
        return noted

    def _message(self, text: str, **more: Any) -> ToolMessage:
        return ToolMessage(text, tool_call_id=self.request.tool_call["id"], name=self.name, **more)

    def _noted(self, result: Any, note: str) -> Any:
        match result:
            case ToolMessage(content=list(blocks)):
                content = [*blocks, {"type": "text", "text": note}]
                return result.model_copy(update={"content": content})
            case ToolMessage():
                return result.model_copy(update={"content": with_note(result.content, note)})
            case Command(update=dict(update)) if "messages" in update:
                messages = self._noted(update["messages"], note)
                return replace(result, update=update | {"messages": messages})
            case list():
                own = self.request.tool_call["id"]
                return [
                    self._noted(item, note) if getattr(item, "tool_call_id", own) == own else item
                    for item in result
                ]
        return result


def _check_where_tools_execute() -> None:
    """Later middleware may change or repeat an approved call, and a sub-agent may have none.

    LangGraph has no public hook at that point. Outside an approved call, these change nothing.
    """
    sync, in_loop = ToolNode._execute_tool_sync, ToolNode._execute_tool_async

    def execute(node: ToolNode, request: ToolCallRequest, *rest: Any) -> Any:
        if (call := _approved.get()) is None:
            return sync(node, request, *rest)
        if not call.use_approval(request):
            return _Call(call.options, request, call).run(lambda new: execute(node, new, *rest))
        with call.noting_errors():
            call.outcome = sync(node, request, *rest)
        return call.outcome

    async def aexecute(node: ToolNode, request: ToolCallRequest, *rest: Any) -> Any:
        if (call := _approved.get()) is None:
            return await in_loop(node, request, *rest)
        if not call.use_approval(request):
            other = _Call(call.options, request, call)
            return await other.arun(lambda new: aexecute(node, new, *rest))
        with call.noting_errors():
            call.outcome = await in_loop(node, request, *rest)
        return call.outcome

    ToolNode._execute_tool_sync = execute  # type: ignore[assignment,method-assign]
    ToolNode._execute_tool_async = aexecute  # type: ignore[assignment,method-assign]


_check_where_tools_execute()


def _tool_name(request: ToolCallRequest) -> str:
    """Middleware may swap the tool and leave the call's name."""
    return request.tool.name if request.tool else request.tool_call["name"]


def _up_to_call(request: ToolCallRequest) -> list[BaseMessage]:
    """What follows the call can differ between a pause and its resumption."""
    state = request.state  # a sub-agent's may be of any kind
    held = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    listed = held if isinstance(held, list | tuple) else []
    messages = [message for message in listed if isinstance(message, BaseMessage)]
    ends = (at + 1 for at, message in enumerate(messages) if isinstance(message, AIMessage))
    return messages[: max(ends, default=len(messages))]


def _plain(message: BaseMessage) -> dict[str, Any]:
    names = ("name", "tool_calls", "tool_call_id", "status")
    more = {name: value for name in names if (value := getattr(message, name, None))}
    role = "ai" if isinstance(message, AIMessage) else getattr(message, "role", message.type)
    return {"role": role, "content": message.content, **more}


def _describe(outcome: Any) -> tuple[str, Any]:
    match outcome:
        case GraphInterrupt():
            return "failed", STOPPED_PART_WAY
        case ToolMessage():
            return "failed" if outcome.status == "error" else "succeeded", outcome.content
        case Command(update={"messages": [*_, ToolMessage() as message]}):
            return _describe(message)
        case Command() | ParentCommand():
            return "succeeded", None
    return describe(outcome)
