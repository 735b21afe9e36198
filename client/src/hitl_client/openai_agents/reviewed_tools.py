"""One function tool, behind a review."""

import copy
import inspect
import json
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, ToolOutputText
from agents import tool as sdk
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal.tool_execution import _execute_tool_input_guardrails
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from hitl_client import secret_names
from hitl_client.arguments import Args, JsonCall, as_input
from hitl_client.client import Client
from hitl_client.errors import ActionRejected, invalid_edit
from hitl_client.openai_agents import pauses
from hitl_client.openai_agents.conversations import conversation_of
from hitl_client.plain_json import as_text, same
from hitl_client.review import Review, describe, with_note

_PAUSED = "It started, and paused for a review. Only the run that was saved then has its result."


class ReviewedTool:
    def __init__(self, tool: FunctionTool, client: Client, timeout: float | None) -> None:
        self.tool, self.client, self.timeout = tool, client, timeout
        self.name = tool.qualified_name
        client._note_secrets(self.name, secret_names.in_schema(tool.params_json_schema))

    def copy(self) -> FunctionTool:
        outer = copy.copy(self.tool)
        outer.on_invoke_tool = self.invoke
        if not outer._is_agent_tool:
            outer.timeout_seconds = None  # it starts after the review instead
        if pauses.current.get():
            outer.needs_approval = self.needs_pause
        elif callable(outer.needs_approval):
            outer.needs_approval = self.needs_own_approval
        return outer

    async def needs_own_approval(self, run: RunContextWrapper[Any], args: Args, id: str) -> bool:
        own = await evaluate_function_tool_approval(self.tool, run, json.dumps(args), id)
        return own.outcome != "invoke"

    async def needs_pause(self, run: RunContextWrapper[Any], args: Args, id: str) -> bool:
        if await self.needs_own_approval(run, args, id):
            return True
        if not (paused := pauses.current.get()):
            return False
        key = pauses.call_key(self.tool.name, id, json.dumps(args))
        action = await self._review(run, id, self._call(args), paused.actions.get(key)).find()
        paused.actions[key] = action.id
        return action.status == "pending"

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        actions = paused.actions if (paused := pauses.current.get()) else {}
        key = pauses.call_key(self.tool.name, context.tool_call_id, arguments)
        if self._has_paused(context):  # it was approved when it started
            result = await self.tool.on_invoke_tool(context, arguments)
        else:
            result = await self._reviewed(context, arguments, actions.get(key))
        if not self._has_paused(context):  # if it has, the SDK asks `needs_pause` again
            actions.pop(key, None)
        return result

    async def _reviewed(
        self, context: ToolContext[Any], arguments: str, action_id: str | None
    ) -> Any:
        try:
            call = self._call(pauses.parsed(arguments))
        except TypeError as error:
            return _outside_schema(context, str(ActionRejected(self.name, str(error))))
        review = self._review(context, context.tool_call_id, call, action_id)
        errors: list[object] = []  # the SDK turns a tool's error into an ordinary result

        async def run(approved: Args) -> Any:
            if not same(args := call.to_run(approved), call.args):
                context.tool_arguments = json.dumps(args)
                await self._check_guardrails(context)
                return await self._run(context, context.tool_arguments, errors)
            return await self._run(context, arguments, errors)

        def outcome_of(result: Any) -> tuple[str, Any]:
            if errors:
                return "failed", str(errors[0])
            return describe(_PAUSED if self._has_paused(context) else result)

        try:
            reply = await review.arun(run, outcome_of)
        except ActionRejected as rejected:
            return _outside_schema(context, str(rejected))
        if not reply.ran:
            return _outside_schema(context, with_note(as_text(reply.result), reply.note))
        # A program that called the tool needs the result in its declared form.
        if reply.note and not sdk._is_programmatic_tool_context(context):
            return _outside_schema(context, _noted(reply.result, reply.note))
        return reply.result

    def _call(self, args: Any) -> JsonCall:
        if not isinstance(args, dict):
            raise TypeError("Its arguments are not a JSON object.")
        model = _parameters_of(self.tool)
        validate = model and (lambda given: as_input(model(**given)))
        return JsonCall(self.name, args, self.tool.params_json_schema, validate)

    def _review(
        self, run: RunContextWrapper[Any], id: str, call: JsonCall, action_id: str | None
    ) -> Review:
        config = getattr(run, "run_config", None)
        return self.client._review(
            self.name,
            call.shown,
            timeout=self.timeout,
            session=config.group_id if config else None,
            messages=conversation_of(run, id),
            action_id=action_id,
        )

    def _has_paused(self, context: ToolContext[Any]) -> bool:
        """Whether this is an agent used as a tool, whose own run was interrupted."""
        if not self.tool._is_agent_tool or context.tool_call is None:
            return False
        scope = get_agent_tool_state_scope(context)
        earlier = peek_agent_tool_run_result(context.tool_call, scope_id=scope)
        return bool(earlier and earlier.interruptions)

    async def _check_guardrails(self, context: ToolContext[Any]) -> None:
        """The SDK has checked only the arguments before the edit."""
        agent: Any = context.agent
        if refusal := await _execute_tool_input_guardrails(
            func_tool=self.tool, tool_context=context, agent=agent, tool_input_guardrail_results=[]
        ):
            raise invalid_edit(self.name, refusal)

    async def _run(self, context: ToolContext[Any], arguments: str, errors: list[object]) -> Any:
        tool = copy.copy(self.tool)
        if explain := tool._failure_error_function:

            def note_failure(run: RunContextWrapper[Any], error: Exception) -> Any:
                errors.append(error)
                return explain(run, error)

            tool._failure_error_function = note_failure
        if tool._is_agent_tool:  # the SDK has already set up its nested run
            output = await tool.on_invoke_tool(context, arguments)
            failed = sdk._consume_function_tool_default_failure(context)
        else:
            done = await sdk._invoke_function_tool_with_metadata(
                function_tool=tool, context=context, arguments=arguments
            )
            output, failed = done.output, done.is_sdk_generated_error
        if failed:
            errors.append(_outside_schema(context, output))
        return output


def _parameters_of(tool: FunctionTool) -> Any:
    """The Pydantic model that `function_tool` made for a function. Other tools have none."""
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    closure = inspect.getclosurevars(invoke).nonlocals if inspect.isfunction(invoke) else {}
    return getattr(closure.get("schema"), "params_pydantic_model", None)


def _outside_schema(context: ToolContext[Any], output: Any) -> Any:
    """The SDK does not hold its own error texts to a tool's output schema, nor then this one."""
    setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)
    return output


def _noted(result: Any, note: str) -> Any:
    if isinstance(ItemHelpers._convert_tool_output(result), str):
        return with_note(result, note)
    blocks = result if isinstance(result, list | tuple) else [result]
    return [*blocks, ToolOutputText(text=note)]
