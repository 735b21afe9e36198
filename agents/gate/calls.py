"""One call's way through the gate: be admitted, run, have the result recorded."""

import asyncio
import inspect
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt, ParentCommand

from agents.gate import places, tool_results
from agents.gate.counters import Counters
from agents.gate.host import ActionRejected, Finished, Permit, ToolUse, current_gate, on_host_thread
from agents.gate.parameters import KEY, Parameters
from approvals.policy.facts import Declaration

_NOT_AWAITED = (
    "returned a coroutine, whose effects would come after the gate, so it did not run. "
    "Put @guarded directly on the async def."
)


@dataclass(frozen=True)
class Guard:
    name: str
    declared: Declaration | None
    parameters: Parameters


class GuardedCall:
    def __init__(self, guard: Guard, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.parameters, self.counters = guard.parameters, Counters()
        self.gate = current_gate(guard.name)
        self.host = self.gate.host
        # LangChain passes `callbacks` only when it calls the function as a tool.
        as_tool = kwargs.get("callbacks") is not None
        if "callbacks" not in self.parameters.signature.parameters:
            kwargs.pop("callbacks", None)
        if as_tool and self.parameters.idempotent:
            kwargs.pop(KEY, None)
        self.call_id = places.tool_call_id(self.gate) if as_tool else None
        # Under @tool("other_name"), that is the name which the model and the policy know.
        name = (as_tool and places.tool_name(self.gate)) or guard.name
        self.values = self.parameters.bind(args, kwargs)
        self.use = ToolUse(
            tool=name,
            args=self.parameters.reviewed(self.values),
            schema=self.parameters.schema,
            declared=guard.declared,
            idempotent=self.parameters.idempotent,
            from_model=self.call_id is not None,
            place=places.here(self.gate, name),
            problem_with=partial(self.parameters.problem_with, self.values),
            skip_interrupts=self.counters.skip_interrupts,
        )

    def run(self) -> Any:
        try:
            admitted = on_host_thread(self.host.admit, self.use).result()
        except ActionRejected as rejection:
            return self._refused(rejection)
        if isinstance(admitted, Finished):
            return self._reply(admitted)
        try:
            with places.inside(admitted), self.counters.apart(self.use.tool, admitted):
                value = self.parameters.call(self.values, admitted.args, admitted.key)
            if inspect.iscoroutine(value):
                value.close()
                raise TypeError(f"{self.use.tool} {_NOT_AWAITED}")
        except Exception as error:
            on_host_thread(self._record_error, admitted, error).result()
            raise
        on_host_thread(self.host.succeeded, admitted, value).result()
        return self._reply(Finished(value, admitted.note))

    async def run_async(self) -> Any:
        # Shielded: cancelling a claimed call would leave its outcome unknown.
        call = asyncio.ensure_future(self._run_async())
        self.gate.calls.add(call)
        return await asyncio.shield(call)

    async def _run_async(self) -> Any:
        try:
            admitted = await asyncio.wrap_future(on_host_thread(self.host.admit, self.use))
        except ActionRejected as rejection:
            return self._refused(rejection)
        if isinstance(admitted, Finished):
            return self._reply(admitted)
        try:
            with places.inside(admitted), self.counters.apart(self.use.tool, admitted):
                value = await self.parameters.call(self.values, admitted.args, admitted.key)
        except Exception as error:
            await asyncio.wrap_future(on_host_thread(self._record_error, admitted, error))
            raise
        await asyncio.wrap_future(on_host_thread(self.host.succeeded, admitted, value))
        return self._reply(Finished(value, admitted.note))

    def _record_error(self, permit: Permit, error: Exception) -> None:
        if isinstance(error, GraphInterrupt):
            self.host.paused(permit, self.counters.interrupts_reached)
        elif isinstance(error, ParentCommand):
            self.host.succeeded(permit, error.args[0])
        else:
            self.host.failed(permit, error)

    def _refused(self, rejection: ActionRejected) -> Any:
        if self.call_id is None:
            raise rejection
        message = tool_results.refusal(self.use.tool, self.call_id, rejection.reason)
        return (message, None) if self.parameters.returns_tuple else message

    def _reply(self, finished: Finished) -> Any:
        if self.call_id is None:
            return finished.value
        is_pair = type(finished.value) is tuple and len(finished.value) == 2
        if not (self.parameters.returns_tuple or is_pair):
            return tool_results.with_note(finished.value, finished.note)
        content, *rest = (finished.value, None) if finished.stands_in else finished.value
        return (tool_results.with_note(content, finished.note), *rest)
