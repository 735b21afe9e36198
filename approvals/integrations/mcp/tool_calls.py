"""Take a `tools/call` from its arrival to its result, holding no thread while it waits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar
from uuid import UUID

import mcp_types as types
from django.db import Error
from mcp import MCPError

from approvals.core.waiting import RUNNING, UNDECIDED, Watcher, in_thread
from approvals.integrations.mcp import joining, results
from approvals.integrations.mcp.callers import Caller
from approvals.integrations.mcp.connection import Refused
from approvals.integrations.mcp.joining import Step, ToolCall
from approvals.integrations.mcp.results import Result
from approvals.integrations.mcp.upstream import TooLarge, Unreachable, Upstream
from approvals.values.secrets import HIDDEN

T = TypeVar("T")

PROGRESS_EVERY_SECONDS = 5
RENEW_EVERY_SECONDS = 3
FINISH_WITHIN_SECONDS = 15  # when the process is stopping
REPORT_ATTEMPTS, REPORT_AGAIN_AFTER_SECONDS = 100, 3
_HAS_HIDDEN = f"The gateway shows the server's credentials as {HIDDEN}. Do not write that back."
_NEEDS_INPUT = "The tool stopped to ask the client for input, which the gateway does not pass on."

logger = logging.getLogger(__name__)


class Progress:
    """The numbers must only rise, so the server's follow on from ours."""

    def __init__(self, send: Callable[[float, float | None, str | None], Awaitable[None]]) -> None:
        self.send, self.ticks, self.is_open = send, 0, True

    async def tick(self, message: str) -> None:
        self.ticks += 1
        await self.send(self.ticks, None, message)

    async def pass_on(self, progress: float, total: float | None, message: str | None) -> None:
        offset = self.ticks and self.ticks + 1
        if self.is_open:
            await self.send(progress + offset, total and total + offset, message)


class ToolCalls:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self._tasks: set[asyncio.Task[Any]] = set()
        self._running: set[UUID] = set()  # the runs whose tools this process is executing

    async def answer(
        self, upstream: Upstream, caller: Caller, call: ToolCall, progress: Progress
    ) -> Result:
        while True:
            step = await self._take_step(upstream, caller, call, progress)
            if step.next == "deliver":
                caller.after_reply = lambda was_sent: in_thread(
                    joining.end_delivery, call, was_sent
                )
            if step.next in ("deliver", "tell"):
                return step.result
            if step.next == "look_again":
                await asyncio.sleep(0.05)
            elif await self._wait(step, caller, progress):
                await caller.check_again()
            else:
                return step.result

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_EVERY_SECONDS)
            if self._running:
                with suppress(Error):  # a person is then asked, and the result closes that review
                    await in_thread(joining.renew, list(self._running))

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=FINISH_WITHIN_SECONDS)
        for task in self._tasks:
            task.cancel()

    async def _take_step(
        self, upstream: Upstream, caller: Caller, call: ToolCall, progress: Progress
    ) -> Step:
        """The tools are listed each time: a server need not announce a change, or its death."""
        tool, listed = call.submission.tool, None
        try:
            listed = (await upstream.list_tools()).get(tool)
            problem = f"The MCP server {upstream.name} has no such tool."
        except Unreachable as error:
            problem = f"{error} Try again later."
        may_run = not (caller.may_have_left or self.watcher.is_stopping)

        async def advance() -> tuple[Step, asyncio.Task[Step] | None]:
            step = await in_thread(joining.advance, call, listed, may_run)
            if not (step.next == "run" and listed):
                return step, None
            return step, self._start(self._run(upstream, call, step, listed, progress))

        # Once an action is claimed, its tool runs and is reported even if the caller leaves.
        step, running = await asyncio.shield(self._start(advance()))
        if running:
            await asyncio.wait([running], timeout=max(caller.seconds_left, 1))
            return running.result() if running.done() else Step("tell", step.result)
        return Step("tell", results.not_run(tool, problem)) if step.next == "unreachable" else step

    async def _wait(self, step: Step, caller: Caller, progress: Progress) -> bool:
        """Returns whether the action has moved on."""
        assert step.action
        is_running = step.next == "await_result"
        state, message = (RUNNING, "Running") if is_running else (UNDECIDED, "Waiting for a review")
        while (left := caller.seconds_left) > 0 and not self.watcher.is_stopping:
            await progress.tick(message)
            seconds = min(left, PROGRESS_EVERY_SECONDS)
            if await self.watcher.wait_while(state, (step.action.pk,), seconds):
                return not self.watcher.is_stopping
        return False

    async def _run(
        self,
        upstream: Upstream,
        call: ToolCall,
        step: Step,
        listed: dict[str, Any],
        progress: Progress,
    ) -> Step:
        action = step.action
        assert action
        self._running.add(action.run_id)
        try:
            try:
                result, ok = await _result_of(upstream, action.tool, step.args, progress)
            except Unreachable as error:
                return await _stored(joining.report_unknown, action, str(error))
            return await _stored(joining.report, action, call.account, result, listed, ok)
        finally:
            self._running.discard(action.run_id)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _result_of(
    upstream: Upstream, tool: str, args: Any, progress: Progress
) -> tuple[Result, bool]:
    """With whether the tool succeeded."""
    try:
        reply = await upstream.call_tool(tool, args, progress.pass_on)
    except Refused as error:
        return results.not_run(tool, str(error)), False
    except MCPError as error:
        return {results.PROTOCOL_ERROR: error.error.model_dump(exclude_none=True)}, False
    if not isinstance(reply, types.CallToolResult):
        return results.error(_NEEDS_INPUT), False
    try:
        result = upstream.passed_on(reply)
    except TooLarge as error:
        return results.error(
            f"{tool} ran, but its result is too large. {error}"
        ), not reply.is_error
    if upstream.server.credentials and HIDDEN in str(result):
        result = results.with_note(result, _HAS_HIDDEN)
    return result, not reply.is_error


async def _stored(store: Callable[..., Step], *args: Any) -> Step:
    """The result exists nowhere else, so it outlasts a short outage of the database."""
    for _ in range(REPORT_ATTEMPTS - 1):
        try:
            return await in_thread(store, *args)
        except Error as error:
            logger.warning("A tool's outcome cannot be stored yet: %s", error)
            await asyncio.sleep(REPORT_AGAIN_AFTER_SECONDS)
    return await in_thread(store, *args)
