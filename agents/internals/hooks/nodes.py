"""The edge of a node: each execution is a `Visit`, which ends in a pause if anything in it did."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.pregel import _runner
from langgraph.types import PregelExecutableTask

from agents.internals.hooks import children
from agents.internals.hooks.tools import let_model_reply
from agents.internals.hooks.wrapping import wrap, wrap_async
from agents.internals.names import RESUMING, SEND
from agents.sdk.host import Gate, Interruption, RunHost, ask_host, gate_if_open
from agents.sdk.visits import (
    CANNOT_PAUSE,
    Caller,
    Pause,
    Visit,
    acting_as,
    current_caller,
    is_ours,
    may_pause,
    note_pause,
    send_writes,
)


def install() -> None:
    wrap(_runner, "run_with_retry", _run_task)
    wrap_async(_runner, "arun_with_retry", _run_task_async)


def _run_task(original: Any, task: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
    if gate := gate_if_open():
        node: Any = _Node(gate, task)
        task = replace(task, proc=node)
    return original(task, *args, **kwargs)


async def _run_task_async(
    original: Any, task: PregelExecutableTask, *args: Any, **kwargs: Any
) -> Any:
    if not (gate := gate_if_open()):
        return await original(task, *args, **kwargs)
    node: Any = _Node(gate, task)
    try:
        return await original(replace(task, proc=node), *args, **kwargs)
    except Exception:
        # A node that has timed out may have left a call running. Its error handler comes after it.
        await _finish_calls(*node.visits)
        raise


async def _finish_calls(*visits: Visit) -> None:
    loop = asyncio.get_running_loop()
    while calls := [call for visit in visits for call in visit.calls_running_on(loop)]:
        await asyncio.wait(calls)


class _Node:
    """Stands in for a task's runnable, which LangGraph invokes once for each attempt."""

    def __init__(self, gate: Gate, task: PregelExecutableTask) -> None:
        self.gate, self.task = gate, task
        self.visits: list[Visit] = []
        self.answers: dict[str, Any] = {}
        self.asked: dict[str, Any] = {}

    def invoke(self, input: Any, config: Any) -> Any:
        while True:
            attempt = _Attempt(self, config)
            with attempt.running():
                attempt.result = self.task.proc.invoke(input, attempt.config)
            if attempt.finish():
                return attempt.result

    async def ainvoke(self, input: Any, config: Any) -> Any:
        return await self._attempts(config, lambda config: self.task.proc.ainvoke(input, config))

    async def astream(self, input: Any, config: Any) -> AsyncIterator[None]:
        async def drain(config: Any) -> None:
            async for _ in self.task.proc.astream(input, config):
                pass  # as LangGraph does: what is streamed goes through callbacks

        yield await self._attempts(config, drain)

    async def _attempts(self, config: Any, run: Callable[[Any], Awaitable[Any]]) -> Any:
        while True:
            attempt = _Attempt(self, config, is_async=True)
            with attempt.running():
                attempt.result = await run(attempt.config)
            # `gather` and TaskGroup stop waiting at the first pause, while the other calls go on.
            await _finish_calls(attempt.visit)
            if attempt.finish():
                return attempt.result


class _Attempt:
    def __init__(self, node: _Node, config: Any, *, is_async: bool = False) -> None:
        self.node, self.task, self.host = node, node.task, node.gate.run_host
        settings = dict(config["configurable"])
        checkpointer = settings.get("__pregel_checkpointer")
        above, graph_nodes = children.origin_of(self.task, settings)
        self.visit = Visit(
            node=self.task.name,
            task=self.task.id,
            namespace=settings.get("checkpoint_ns", ""),
            checkpoints=dict(settings.get("checkpoint_map", {})) if checkpointer else {},
            thread=str(settings.get("thread_id", "")),
            graph_nodes=graph_nodes,
            settings=settings,
            input=self.task.input,
            send=settings[SEND],
            is_async=is_async,
            retries=len(node.visits),
            is_hosted=self.host is not None and self.host.keeps(checkpointer),
        )
        node.visits.append(self.visit)
        self.caller = Caller(self.task.id, self.visit, above, action=above.action)
        if self.visit.is_hosted:
            settings["__pregel_call"] = children.pausing_calls(settings.get("__pregel_call"))
            settings[SEND] = self._send
        if node.answers:
            settings["__pregel_resume_map"] = node.answers
        self.config = config | {"configurable": settings}
        self.is_resumed = bool(settings.get(RESUMING))
        self.result: Any = None
        self.error: BaseException | None = None

    def _send(self, writes: Any) -> None:
        callers = current_caller().lineage() if gate_if_open() else ()
        inside = (caller for caller in callers if caller.visit is self.visit)
        send_writes(next(inside, self.caller), writes)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with acting_as(self.caller):
                yield
        except (Exception, Pause, BaseExceptionGroup) as error:
            self.error = error

    def finish(self) -> bool:
        """Raises to pause or to fail. False if the node must run again, to be given an answer."""
        if self.host and self.visit.is_hosted and not self._settle(self.host):
            self.task.writes.clear()
            return False
        if self.error is not None:
            for above in () if isinstance(self.error, ParentCommand) else self.caller.lineage():
                above.errors_below.append(self.error)
            raise self.error
        let_model_reply(self.task, self.visit)
        return True

    def _settle(self, host: RunHost) -> bool:
        if self.visit.used_gate or self.is_resumed:
            # A cached result would carry this run's decisions into another.
            object.__setattr__(self.task, "cache_key", None)
        has_answers = isinstance(self.error, GraphInterrupt) and self._ask_about(host, self.error)
        is_paused = self.caller.pause_to_raise(self.error) is not None
        if has_answers and not is_paused:
            return False
        if is_paused or self.error is None or isinstance(self.error, ParentCommand):
            try:
                ask_host(host.end_visit, self.caller, is_paused).result()
            except Pause as pause:
                note_pause(self.caller, pause)
        elif self.visit.used_gate:
            ask_host(host.fail_visit, self.caller).result()
        if waiting := self.caller.pause_to_raise(self.error):
            raise GraphInterrupt(waiting.interrupts)
        if self.error is None and self.visit.unanswered:
            raise RuntimeError(f"A pause was never put to a person. {CANNOT_PAUSE}")
        return True

    def _ask_about(self, host: RunHost, error: GraphInterrupt) -> bool:
        """For an interrupt that no `interrupt()` here raised, such as a remote graph's."""
        theirs = [interrupt for interrupt in error.args[0] if not is_ours(interrupt)]
        # Each is met once in each execution, so these are counted through all of them.
        asker = self.caller.within("raised", taken=self.node.asked)
        for interrupt in theirs:
            with acting_as(asker), suppress(Pause), may_pause(asker):
                site = replace(self.node.gate.site("interrupt"), scope=interrupt.id)
                asked = Interruption(interrupt.value, interrupt.response_schema, site)
                self.node.answers[interrupt.id] = ask_host(host.interrupt, asked).result()
        return bool(theirs)
