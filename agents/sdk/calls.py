"""One call's way through the gate: be admitted, run, have the result recorded."""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand

from agents.sdk import tool_results
from agents.sdk.arguments import KEY, Parameters
from agents.sdk.call_identity.contexts import context_of
from agents.sdk.call_identity.digests import Particulars, data_in, secrets_in
from agents.sdk.call_identity.lasting import LastingObjects, closure_of
from agents.sdk.call_identity.objects import Unreadable, owner_data
from agents.sdk.executions import Execution, current_execution
from agents.sdk.host import (
    ActionRejected,
    Ending,
    Finished,
    Permit,
    ToolUse,
    ask_host,
    current_gate,
)
from agents.sdk.side_changes import OWNER, SideChanges, Snapshot
from agents.sdk.visits import Pause, acting_as, current_caller, may_pause, send_writes
from approvals.policy.facts import Declaration

GUARD = "__hitl_guard__"
_NOT_AWAITED = (
    "returned a coroutine, whose effects would come after the gate, so it did not run. "
    "Put @guarded directly on the async def."
)


@dataclass(frozen=True)
class Guard:
    name: str
    declared: Declaration | None
    parameters: Parameters
    in_node: bool = False  # it was defined there, so what it closes over can differ each time


def guard_of(function: Any) -> Guard | None:
    return getattr(function, GUARD, None)


def guards_in(tool: BaseTool) -> list[Guard]:
    functions = (getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun"))
    return [guard for function in functions if (guard := guard_of(function))]


class GuardedCall:
    def __init__(self, guard: Guard, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.guard, self.parameters = guard, guard.parameters
        self.gate = current_gate(guard.name)
        self.host, self.caller = self.gate.host, current_caller()
        self.execution = execution = self._as_tool()
        self.call_id = execution.call_id if execution else None
        if execution and self.parameters.idempotent:
            kwargs.pop(KEY, None)
        if execution and self.call_id is not None:
            self.caller.forget(execution.token)
        # Under @tool("other_name"), that is the name which the model and the policy know.
        name = execution.tool.name if execution else guard.name
        self.values = self.parameters.bind(args, kwargs)
        self._shown = self.parameters.reviewed(self.values)
        particulars, unreadable = self._particulars()
        self.use = ToolUse(
            tool=name,
            particulars=particulars,
            schema=self.parameters.schema,
            declared=guard.declared,
            idempotent=self.parameters.idempotent,
            from_model=self.call_id is not None,
            site=self.gate.site(name),
            problem_with=partial(self.parameters.problem_with, self.values),
            repeat=self._repeat,
            approval=execution.approval if execution else None,
            secrets=[value for _, value in self._secret_strs()],
            unreadable=unreadable,
        )

    def run(self) -> Any:
        with may_pause(self.caller):
            try:
                admitted = ask_host(self.host.admit, self.use).result()
            except ActionRejected as rejection:
                return self._refused(rejection)
            if isinstance(admitted, Finished):
                return self._reply(admitted)
            attempt = _Attempt(self, admitted)
            with attempt.running():
                attempt.value = attempt.call_tool()
                if inspect.iscoroutine(attempt.value):
                    attempt.value.close()
                    raise TypeError(f"{self.use.tool} {_NOT_AWAITED}")
            ask_host(self.host.report, admitted, attempt.ending()).result()
            return self._reply(attempt.result())

    async def run_async(self) -> Any:
        with may_pause(self.caller):
            # Shielded: cancelling a claimed call would leave its outcome unknown.
            call = asyncio.ensure_future(self._run_async())
            self.gate.calls.add(call)
            self.caller.visit.async_calls[call] = self.caller
            try:
                return await asyncio.shield(call)
            except (Exception, Pause):
                await self._let_others_finish()
                raise

    async def _let_others_finish(self) -> None:
        """A sync node's own `asyncio.run` would cancel them as this exception leaves it."""
        visit = self.caller.visit
        running = [] if visit.is_async else visit.calls_running_on(asyncio.get_running_loop())
        if others := [call for call in running if visit.async_calls[call] is self.caller]:
            await asyncio.wait(others)

    async def _run_async(self) -> Any:
        with may_pause(self.caller):  # again, for when whoever awaited it has been cancelled
            try:
                admitted = await asyncio.wrap_future(ask_host(self.host.admit, self.use))
            except ActionRejected as rejection:
                return self._refused(rejection)
            if isinstance(admitted, Finished):
                return self._reply(admitted)
            attempt = _Attempt(self, admitted)
            with attempt.running():
                attempt.value = await attempt.call_tool()
            await asyncio.wrap_future(ask_host(self.host.report, admitted, attempt.ending()))
            return self._reply(attempt.result())

    def _as_tool(self) -> Execution | None:
        """The LangChain tool that this call executes. None if plain code calls the function."""
        execution = current_execution()
        if execution is None or execution.caller is not self.caller:
            return None
        return execution if any(its is self.guard for its in guards_in(execution.tool)) else None

    def _particulars(self) -> tuple[Particulars, str]:
        """What identifies the call, and any part of its `self` that cannot be read."""
        shown, injected = self._shown, self.parameters.injected_data(self.values)
        hidden = [data_in(injected), secrets_in(injected)]
        unshown = [self._secret_strs(), *hidden]
        source = None
        if self.execution:
            source = source_of(self.execution.input, hidden if injected else None)
        particulars = Particulars(shown, unshown, context=self._context(), source=source)
        try:
            return replace(particulars, owner=self.owner()), ""
        except Unreadable as what:
            return replace(particulars, owner=uuid4().hex), str(what)

    def _secret_strs(self) -> list[Any]:
        """What the SecretStrs among the reviewed arguments hold, each with its place."""
        return secrets_in({name: self.values[name] for name in self._shown})

    def _context(self) -> Any:
        if self.gate.run_host is None or (self.execution and self.execution.is_fixed):
            return None
        given = self.parameters.injected_data(self.values, with_state=self.call_id is None)
        configs = [ensure_config(), *self.parameters.configs_in(self.values)]
        settings = [config.get("configurable", {}) for config in configs]
        return context_of(self.caller, given, settings, with_data=True)

    def owner(self) -> Any:
        """The data of a method's `self`, or of what a function made in a node closes over."""
        if (owner := self._owner) is None or isinstance(owner, type):
            return owner and owner.__qualname__
        return owner_data(owner, self.caller, is_lasting=self.execution is not None)

    @property
    def _owner(self) -> Any:
        if self.gate.run_host is None or (self.execution and self.execution.is_fixed):
            return None
        function, first = self.parameters.function, next(iter(self.values), "")
        if inspect.ismethod(function):
            return function.__self__
        if first in ("self", "cls"):
            return self.values[first]
        return closure_of(function) if self.guard.in_node and inspect.isfunction(function) else None

    def changeable(self) -> dict[str, Any]:
        """The arguments and `self` that the tool could change in place, for the node to see."""
        if self.gate.run_host is None or self.call_id is not None:
            return {}
        own = self.use.args.keys() | self.parameters.injected_data(self.values).keys()
        return {OWNER: None if self.execution else self._owner} | {
            n: self.values[n] for n in sorted(own)
        }

    def _repeat(self, changes: SideChanges) -> Any:
        writes, in_place = changes
        if in_place:
            Snapshot(self.changeable()).repeat(in_place)
        if writes:
            send_writes(self.caller, writes)
        return self.owner_if_readable()

    def owner_if_readable(self) -> Any:
        with suppress(Unreadable):
            return self.owner()

    def _refused(self, rejection: ActionRejected) -> Any:
        if self.call_id is None:
            raise rejection
        self.caller.visit.overruled.add(self.use.tool)
        message = tool_results.refusal(self.use.tool, self.call_id, rejection.reason)
        return (message, None) if self._has_artifact else message

    def _reply(self, finished: Finished) -> Any:
        if type(finished.value) is ParentCommand:
            raise finished.value
        if self.call_id is None:
            return (
                (finished.value, None)
                if finished.stands_in and self._has_artifact
                else finished.value
            )
        if finished.note or finished.stands_in:
            self.caller.visit.overruled.add(self.use.tool)
        if not self._has_artifact:
            return tool_results.with_note(finished.value, finished.note)
        content, *rest = (finished.value, None) if finished.stands_in else finished.value
        return (tool_results.with_note(content, finished.note), *rest)

    @property
    def _has_artifact(self) -> bool:
        execution = self.execution
        return execution is not None and execution.tool.response_format == "content_and_artifact"


def source_of(input: Any, injected: Any = None) -> Any:
    """A tool's input before its validators, with any secrets and injected data beside it."""
    hidden = [secrets_in(input), injected]
    return [data_in(input), *hidden] if any(hidden) else data_in(input)


class _Attempt:
    """One execution of the tool's own code."""

    def __init__(self, call: GuardedCall, permit: Permit) -> None:
        self.call, self.permit = call, permit
        # Calls that the tool makes are counted apart, since a replay skips them along with it.
        inside = {"entry": permit.entry, "action": permit.key, "tool": call.use.tool}
        self.caller = call.caller.within(permit.key, **inside)
        self.value: Any = None
        self.error: BaseException | None = None
        self.before = Snapshot(call.changeable())

    def call_tool(self) -> Any:
        key = self.permit.idempotency_key or self.permit.key
        return self.call.parameters.call(self.call.values, self.permit.args, key)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with acting_as(self.caller):
                yield
        except (Exception, Pause, BaseExceptionGroup) as error:
            self.error = error
        self.error = self.caller.pause_to_raise(self.error) or self.error
        if isinstance(self.error, ParentCommand):  # a hand-off tool succeeds by raising this
            self.value, self.error = self.error, None

    def ending(self) -> Ending:
        owner = self.call.owner_if_readable()
        if isinstance(self.error, Pause | GraphInterrupt):
            return Ending(paused_in=self.call.parameters.function, owner=owner)
        if self.error is not None and not isinstance(self.error, Exception):
            raise self.error  # as at a crash, nobody knows how far it got
        changes = self.caller.writes, self.before.changes(LastingObjects(self.call.caller).name_of)
        return Ending(
            self.value, self.error, owner=owner, side_changes=changes if any(changes) else None
        )

    def result(self) -> Finished:
        if self.error is not None:
            raise self.error
        return Finished(self.value, self.permit.note)
