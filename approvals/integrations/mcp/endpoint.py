"""The MCP server that stands for one upstream server. Only tool calls meet the policy."""

import json
import logging
from typing import Any

import mcp_types as types
from django.db import Error
from mcp import Client, MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from approvals.core.actions.external_actions import Submission
from approvals.core.errors import Invalid, Refusal
from approvals.core.headers import ON_BEHALF_OF
from approvals.core.waiting import in_thread
from approvals.integrations.mcp import joining, results
from approvals.integrations.mcp.callers import SESSION_ID, Caller
from approvals.integrations.mcp.tool_calls import Progress, ToolCalls
from approvals.integrations.mcp.upstream import TooLarge, Unreachable, Upstream, Upstreams
from approvals.values.strict_json import parse_json
from approvals.values.text import one_line

Request = ServerRequestContext[Any, Any]

CALLER = "hitl.caller"  # its key in the ASGI scope
LONGEST_SESSION = 150
PASSED_THROUGH: dict[str, tuple[Any, Any, Any]] = {
    "resources/list": (
        types.ListResourcesRequest,
        types.PaginatedRequestParams,
        types.ListResourcesResult,
    ),
    "resources/templates/list": (
        types.ListResourceTemplatesRequest,
        types.PaginatedRequestParams,
        types.ListResourceTemplatesResult,
    ),
    "resources/read": (
        types.ReadResourceRequest,
        types.ReadResourceRequestParams,
        types.ReadResourceResult,
    ),
    "prompts/list": (
        types.ListPromptsRequest,
        types.PaginatedRequestParams,
        types.ListPromptsResult,
    ),
    "prompts/get": (types.GetPromptRequest, types.GetPromptRequestParams, types.GetPromptResult),
    "completion/complete": (
        types.CompleteRequest,
        types.CompleteRequestParams,
        types.CompleteResult,
    ),
}
_OUTAGE = (
    "The review site cannot use its database just now. Call again later with exactly the same "
    "arguments, which does not run the tool twice."
)

logger = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, upstreams: Upstreams, tool_calls: ToolCalls) -> None:
        self.name, self.upstreams, self.tool_calls = upstreams.server.name, upstreams, tool_calls
        self.server: Server[Any] = Server(
            self.name, version="1", get_tool_input_schema=upstreams.schema_of
        )
        self.server.middleware = [self._explain, self._introduce]
        add = self.server.add_request_handler
        add("tools/list", types.PaginatedRequestParams, self._list_tools)
        add("tools/call", types.CallToolRequestParams, self._call_tool)
        for method, (_, params, _) in PASSED_THROUGH.items():
            add(method, params, self._pass_through)

    async def note_cancellation(self, caller: Caller, body: bytes) -> None:
        """Before the SDK answers it, since a client may go on as soon as that has."""
        try:
            notification = types.CancelledNotification.model_validate_json(body)
        except ValueError:
            return
        request = caller.request_named(self.name, notification.params.request_id)
        await in_thread(joining.note_cancellation, request)

    def _upstream(self, ctx: Request) -> Upstream:
        assert ctx.request
        return self.upstreams.of(ctx.request.scope[CALLER].account)

    async def _explain(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        try:
            return await call_next(ctx)
        except Unreachable as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        except TooLarge as error:
            raise MCPError(types.INTERNAL_ERROR, f"The reply is too large. {error}") from None
        except Error as error:
            logger.error("The gateway cannot use the database: %s", error)
            raise MCPError(types.INTERNAL_ERROR, _OUTAGE) from None

    async def _introduce(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        """As the upstream server, less what needs a stream that stays open."""
        ours = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover") or not isinstance(ours, dict):
            return ours
        theirs, instructions = await self._upstream(ctx).ask(_introduction)
        offered = ("tools", "resources", "prompts", "completions")
        ours["capabilities"] = {name: {} for name in offered if getattr(theirs, name) is not None}
        if instructions:
            ours["instructions"] = self.upstreams.server.without_credentials(instructions)
        return ours

    async def _pass_through(self, ctx: Request, params: types.RequestParams) -> HandlerResult:
        request, _, result = PASSED_THROUGH[ctx.method]
        asked = request(params=params.model_copy(update={"meta": None}))
        upstream = self._upstream(ctx)
        reply = await upstream.ask(lambda client: client.session.send_request(asked, result))
        return upstream.passed_on(reply)

    async def _list_tools(self, ctx: Request, params: types.RequestParams) -> HandlerResult:
        tools = await self._upstream(ctx).list_tools()
        return types.ListToolsResult.model_validate({"tools": [*tools.values()]})

    async def _call_tool(self, ctx: Request, params: types.CallToolRequestParams) -> HandlerResult:
        assert ctx.request
        caller, progress = ctx.request.scope[CALLER], Progress(ctx.session.report_progress)
        try:
            call = self._read(ctx, caller, params)
            result = await self.tool_calls.answer(self._upstream(ctx), caller, call, progress)
        except Invalid as error:
            problems = [f"{place}: {problem}" for place, problem in error.errors.items()]
            result = results.not_run(params.name, one_line(" ".join(problems), 2_000))
        except Refusal as error:
            result = results.error(str(error))
        finally:
            progress.is_open = False
        if failure := result.get(results.PROTOCOL_ERROR):
            raise MCPError(**failure)
        return types.CallToolResult.model_validate(result)

    def _read(
        self, ctx: Request, caller: Caller, params: types.CallToolRequestParams
    ) -> joining.ToolCall:
        try:
            args = parse_json(json.dumps(params.arguments or {}))
        except ValueError as error:
            raise Invalid({"arguments": str(error)}) from None
        session, person = caller.header("hitl-session"), caller.header(ON_BEHALF_OF)
        if len(session) > LONGEST_SESSION or not session.isprintable():
            raise Invalid({"HITL-Session": f"Use up to {LONGEST_SESSION} printable characters."})
        name, can_cancel = self.name, ctx.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS
        return joining.ToolCall(
            caller.account,
            # MCP's own session starts no new spend cap: some clients open one for each call.
            Submission(name, params.name, args, session, person),
            client_session=session or caller.header(SESSION_ID),
            request=caller.request_named(name, ctx.request_id) if can_cancel else "",
            arrived_at=caller.arrived_at,
        )


async def _introduction(client: Client) -> tuple[types.ServerCapabilities, str | None]:
    return client.server_capabilities, client.instructions
