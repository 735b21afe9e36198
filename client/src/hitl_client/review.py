"""One tool call: wait for the verdict, run the tool, and report how it went."""

import asyncio
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from hitl_client.errors import ActionRejected
from hitl_client.plain_json import as_text, shortened
from hitl_client.protocol import REFUSED, Action, Exchange

# A caller waits this long for a withdrawal or an outcome to be sent. It then goes on in a thread.
CLOSING_WAIT_SECONDS = 3
THREAD_POLL_SECONDS = 2  # Ctrl-C is noticed there only between requests
LONGEST_RESULT = 1_000_000

Args = dict[str, Any]
# From what a tool returned or raised, to `succeeded` or `failed` and what to report with it.
Describe = Callable[[Any], tuple[str, Any]]


class StillPending(Exception):
    """Only for a call that does not wait: the adapter now pauses the run."""

    def __init__(self, action_id: str, tool: str) -> None:
        super().__init__(action_id, tool)
        self.details = {"hitl_action": action_id, "tool": tool}


@dataclass(frozen=True)
class Reply:
    result: Any
    note: str = ""
    ran: bool = False  # if not, the result is a reviewer's answer, or that of an earlier run


def describe(outcome: Any) -> tuple[str, Any]:
    if isinstance(outcome, Exception):
        return "failed", f"{type(outcome).__name__}: {outcome}"
    return "succeeded", outcome


def with_note(result: Any, note: str) -> Any:
    return f"{as_text(result)}\n\n{note}" if note else result


class Review:
    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.site = exchange, exchange.site

    def decide(self) -> Action:
        if threading.current_thread() is not threading.main_thread():
            self.exchange.poll_seconds = THREAD_POLL_SECONDS
        try:
            return self.site.run(self.exchange.decide(), _stop_on_ctrl_c)
        except BaseException:
            self._withdraw().wait(CLOSING_WAIT_SECONDS)
            raise

    async def find(self) -> Action:
        return await self._or_withdraw(self.site.arun(self.exchange.find()))

    def run(self, tool: Callable[[Args], Any], describe: Describe = describe) -> Reply:
        action = self.decide()
        if not action.is_ours:
            return self.without_running(action)
        # An interrupted tool gets no report. Its effect is unknown, so the site asks a person.
        try:
            result = tool(action.args)
        except Exception as error:
            self._report(describe, error).wait(CLOSING_WAIT_SECONDS)
            raise
        self._report(describe, result).wait(CLOSING_WAIT_SECONDS)
        return Reply(result, action.note, ran=True)

    async def arun(
        self, tool: Callable[[Args], Awaitable[Any]], describe: Describe = describe
    ) -> Reply:
        action = await self._or_withdraw(self.site.arun(self.exchange.decide()))
        if not action.is_ours:
            return self.without_running(action)
        try:
            result = await tool(action.args)
        except Exception as error:
            await _briefly(self._report(describe, error))
            raise
        await _briefly(self._report(describe, result))
        return Reply(result, action.note, ran=True)

    def without_running(self, action: Action) -> Reply:
        tool = self.exchange.tool
        if action.status == "pending":
            raise StillPending(action.id, tool)
        if action.status in REFUSED:
            raise ActionRejected(tool, action.reason or f"It was {action.status}.", action.status)
        if action.status == "answered":
            return Reply(action.result)
        if not self.exchange.is_durable:
            raise ActionRejected(tool, "Another caller claimed this action.", "claimed_elsewhere")
        if action.status == "succeeded":
            return Reply(action.result, action.note)
        end = f"It failed: {action.reason}" if action.status == "failed" else "It may have worked."
        return Reply(f"{tool} was already started, and was not run again. {end}")

    async def _or_withdraw(self, waiting: Awaitable[Action]) -> Action:
        try:
            return await waiting
        except GeneratorExit:  # its event loop is gone, so nothing can be awaited
            self._withdraw()
            raise
        except BaseException:
            await _briefly(self._withdraw())
            raise

    def _withdraw(self) -> threading.Event:
        return self.site.start(self.exchange.withdraw(), f"withdraw {self.exchange.tool}")

    def _report(self, describe: Describe, outcome: Any) -> threading.Event:
        try:
            status, result = describe(outcome)
            result = shortened(result, LONGEST_RESULT)
        except Exception:  # the caller must still get what the tool gave
            status, result = "failed" if isinstance(outcome, Exception) else "succeeded", None
        what = f"report the outcome of {self.exchange.tool}"
        return self.site.start(self.exchange.report(status, result), what)


def _stop_on_ctrl_c() -> None:
    """Frameworks call tools in threads. Ctrl-C reaches only the main one, which waits for them."""
    if threading.current_thread() is (main := threading.main_thread()):
        return
    handled: Any = sys._current_exceptions().get(main.ident or 0)
    error = handled[1] if isinstance(handled, tuple) else handled  # a tuple before Python 3.12
    if isinstance(error, KeyboardInterrupt):
        raise KeyboardInterrupt


async def _briefly(ended: threading.Event) -> None:
    # Not `to_thread`, whose pool may be full of tools.
    until = time.monotonic() + CLOSING_WAIT_SECONDS
    while not ended.is_set() and time.monotonic() < until:
        await asyncio.sleep(0.01)
