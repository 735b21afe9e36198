"""What a request for a run means: a new run, a fork, a retry, or a decision on the paused one."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from django.utils import timezone

from agents.loading.manifest import AgentEntry
from agents.loading.run_options import RunOptions, is_reserved
from agents.protocol import resuming
from agents.protocol.assistants import find_assistant
from agents.protocol.bodies import NewRun, Values
from agents.protocol.routing import Call, as_id
from agents.protocol.states import check_fork, head_of
from agents.protocol.threads import check_metadata, find_thread, make_thread
from agents.runtime.starting import check_may_start, start_run
from approvals.core.errors import Conflict, Invalid
from approvals.core.idempotency import made_before, remember
from approvals.core.locks import lock_run
from approvals.core.runs import control
from approvals.models import Run, RunStatus, Thread
from approvals.sql import writes
from approvals.values.changes import same

# Always stored, so that a client can join a run with other modes than it began with.
_STATE_MODES = ["values", "updates", "custom"]


@dataclass(frozen=True)
class Started:
    run: Run
    after: int  # how many turns it had had
    goes_on: bool = True  # not if the decision has left its review open


def start(call: Call, given_thread: str | None, asked: NewRun, modes: Collection[str]) -> Started:
    entry = find_assistant(asked.assistant_id)
    has_tokens = any(mode.startswith("messages") for mode in modes)
    streams = RunOptions(
        stream=_STATE_MODES + ["messages"] * has_tokens, stream_subgraphs=asked.stream_subgraphs
    )
    key = call.headers.get("idempotency-key")
    request = key and [call.path, call.person, asked.model_dump(mode="json")]
    with writes.batched():
        if made := made_before(call.user, key, request):
            run = control.find_run(made, call.user)
            return Started(run, run.lease - (run.status != RunStatus.QUEUED and run.lease > 0))
        thread = _thread_for(call, given_thread, asked)
        given = asked.given_checkpoint
        fork = given if given and given != head_of(thread.pk) else ""
        if asked.command or (asked.input is None and not fork):
            latest = control.latest_run(thread.pk)
            started = _go_on(call, latest, entry, asked, streams, is_at_head=not fork)
        else:
            if asked.multitask_strategy == "interrupt":
                _cancel_live_run(call, thread)
            started = Started(_begin(call, thread, entry, asked, replace(streams, fork=fork)), 0)
        used = {"agent": entry.name, "on_behalf_of": thread.on_behalf_of or call.person}
        writes.update(thread, used | {"updated_at": timezone.now()})
        remember(call.user, key, request, started.run.pk)
    return started


def _thread_for(call: Call, given: str | None, asked: NewRun) -> Thread:
    """Locked, unless it is new."""
    if given and asked.if_not_exists == "reject":
        return find_thread(call, given, lock=True)
    id = as_id(given, "thread") if given else None
    return make_thread(call, id, {}, may_exist=True)


def _cancel_live_run(call: Call, thread: Thread) -> None:
    if (latest := control.latest_run(thread.pk)) and latest.is_live:
        run = lock_run(control.find_run(latest.pk, call.user).pk)
        if run.is_live:
            control.cancel_locked(run, call.user, f"{call.user} went on with new input.")


def _begin(
    call: Call, thread: Thread, entry: AgentEntry, asked: NewRun, options: RunOptions
) -> Run:
    if options.fork:
        check_fork(thread.pk, options.fork)
    if asked.input is not None:
        check_may_start(entry, asked.input, call.user)
    metadata = asked.config.metadata | asked.metadata
    check_metadata(metadata)
    return start_run(
        entry.name,
        asked.input,
        call.user,
        on_behalf_of=call.person,
        thread=thread,
        context=asked.context,
        configurable=_configurable(asked, thread.pk),
        options=replace(
            options,
            metadata={key: value for key, value in metadata.items() if not is_reserved(key)},
            tags=asked.config.tags,
            recursion_limit=asked.config.recursion_limit,
        ),
    )


def _go_on(
    call: Call,
    latest: Run | None,
    entry: AgentEntry,
    asked: NewRun,
    streams: RunOptions,
    *,
    is_at_head: bool,
) -> Started:
    """A resume keeps its run, where LangGraph's own server would begin another."""
    if asked.command and (asked.input is not None or asked.command.resume is None):
        raise Invalid({"command": "Send command.resume with a value, and no input."})
    is_retry = bool(latest and not asked.command and latest.status == RunStatus.FAILED)
    if latest is None or not (latest.is_live or is_retry):
        if asked.command:
            raise Conflict("The thread has no interrupt to resume.")
        raise Invalid({"input": "There is nothing to go on with. For no input, send {}."})
    if not is_at_head:
        raise Conflict("The thread has gone on since that checkpoint, so it cannot resume there.")
    if latest.agent != entry.name:
        raise Invalid({"assistant_id": f"This thread belongs to the agent {latest.agent}."})
    run = lock_run(control.find_run(latest.pk, call.user).pk)
    options, names_checkpoint = RunOptions.of(run), bool(asked.given_checkpoint)
    _check_same_settings(options, asked, run)
    if (streamed := options.including(streams)) != options:
        run.update(options=streamed.to_json())
    if is_retry:
        control.retry_run(run.pk, call.user)
    elif asked.command:
        resuming.resume(run, call.user, asked.command.resume, names_checkpoint=names_checkpoint)
    else:
        resuming.pass_breakpoint(run, call.user, names_checkpoint=names_checkpoint)
    return Started(run, run.lease, goes_on=lock_run(run.pk).status != RunStatus.WAITING)


def _check_same_settings(options: RunOptions, asked: NewRun, run: Run) -> None:
    """What was reviewed under one context must not run under another."""
    pairs = {
        "context": (asked.context, options.context),
        "config.configurable": (_configurable(asked, run.thread), options.configurable),
    }
    for name, (sent, stored) in pairs.items():
        if sent and not same(sent, {key: (stored or {}).get(key) for key in sent}):
            raise Invalid({name: "A run keeps the one that it began with. Send that, or none."})


def _configurable(asked: NewRun, thread: object) -> Values | None:
    """Some clients repeat the thread's id in it."""
    sent = asked.config.configurable
    return sent and {k: v for k, v in sent.items() if (k, v) != ("thread_id", str(thread))}
