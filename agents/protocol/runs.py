"""Runs: create, wait for, stream, join, list and cancel."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import get_args
from urllib.parse import urlencode

from django.db.models import QuerySet

from agents.loading.run_options import RunOptions
from agents.protocol.assistants import assistant_id
from agents.protocol.bodies import Cancel, Join, Mode, NewRun, RunSearch, Values, selected
from agents.protocol.following import Follower, StreamPosition, progress_of
from agents.protocol.routing import Call, Reply, Routes, as_id, as_json
from agents.protocol.starting import Started, start
from agents.protocol.statuses import RUN_STATUS, status_of
from agents.protocol.threads import find_thread
from approvals.core.errors import Conflict, NotFound
from approvals.core.runs import control
from approvals.models import Run, RunStatus, User

_EVENT_STREAM = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
_WHEN_JOINING = ("values", "updates", "messages-tuple", "custom")

routes = Routes()


@routes("POST", "/runs")
@routes("POST", "/threads/{thread}/runs")
def create(call: Call, thread: str | None = None) -> Reply:
    """Whoever joins it may ask for any mode."""
    run = start(call, thread, call.read(NewRun), get_args(Mode)).run
    return Reply(as_json(_shown(run, status_of(run))), headers={"Content-Location": _path(run)})


@routes("POST", "/runs/wait")
@routes("POST", "/threads/{thread}/runs/wait")
def wait(call: Call, thread: str | None = None) -> Reply:
    asked = call.read(NewRun)
    follower = _follower_of(call, start(call, thread, asked, ()))
    return _result(follower, cancels=asked.on_disconnect == "cancel")


@routes("POST", "/runs/stream")
@routes("POST", "/threads/{thread}/runs/stream")
def stream(call: Call, thread: str | None = None) -> Reply:
    asked = call.read(NewRun)
    started = start(call, thread, asked, asked.stream_mode)
    follower = _follower_of(call, started, asked.stream_mode, subgraphs=asked.stream_subgraphs)
    return _stream(follower, announces=True, cancels=asked.on_disconnect == "cancel")


@routes("GET", "/threads/{thread}/runs/{run}/join")
def join(call: Call, thread: str, run: str) -> Reply:
    found, asked = _find(call, thread, run), call.read(Join)
    follower = Follower(call, found, StreamPosition(found.lease), asked.after)
    return _result(follower, cancels=asked.cancel_on_disconnect)


@routes("GET", "/threads/{thread}/runs/{run}/stream")
def join_stream(call: Call, thread: str, run: str) -> Reply:
    """It waits out the pause that the run is in, unless the client has yet to hear of that."""
    found, asked = _find(call, thread, run), call.read(Join)
    last_seen, now = call.headers.get("last-event-id", "").strip(), progress_of(found)
    is_new, after = last_seen in ("", "-1"), asked.after
    if not is_new:
        position = StreamPosition.after(last_seen)
        after = position.lease - 1 if after is None else after
    elif after is not None:  # a reconnection before any event
        position = StreamPosition(after + 1)
    else:
        is_past = now.status == RunStatus.QUEUED or (now.is_paused and not last_seen)
        position = StreamPosition(now.lease + is_past)
        after = now.lease if now.is_paused else position.lease - 1
    subgraphs = asked.stream_subgraphs
    subgraphs = RunOptions.of(found).stream_subgraphs if subgraphs is None else subgraphs
    modes = asked.stream_mode or _WHEN_JOINING
    follower = Follower(call, found, position, after, modes, subgraphs)
    return _stream(follower, announces=is_new, cancels=asked.cancel_on_disconnect)


@routes("GET", "/threads/{thread}/runs")
def search(call: Call, thread: str) -> list[Values]:
    wanted, runs = call.read(RunSearch), _runs_in(call, thread).annotate(shown_status=RUN_STATUS)
    runs = runs.filter(shown_status=wanted.status) if wanted.status else runs
    page = runs[wanted.offset :][: wanted.limit]
    return [selected(_shown(run, run.shown_status), wanted.select) for run in page]


@routes("GET", "/threads/{thread}/runs/{run}")
def get(call: Call, thread: str, run: str) -> Values:
    found = _find(call, thread, run)
    return _shown(found, status_of(found))


@routes("POST", "/threads/{thread}/runs/{run}/cancel")
def cancel(call: Call, thread: str, run: str) -> Reply:
    call.read(Cancel)
    control.cancel_run(control.find_run(_find(call, thread, run).pk, call.user).pk, call.user)
    return Reply(b"", 204)


def _runs_in(call: Call, thread: str) -> QuerySet[Run]:
    return Run.objects.filter(thread=find_thread(call, thread).pk).defer("traceback")


def _find(call: Call, thread: str, run: str) -> Run:
    if found := _runs_in(call, thread).filter(pk=as_id(run, "run")).first():
        return found
    raise NotFound("The thread has no such run.")


def _follower_of(
    call: Call, started: Started, modes: Collection[str] = (), *, subgraphs: bool = False
) -> Follower:
    after = started.after if started.goes_on else started.after - 1
    return Follower(
        call,
        started.run,
        StreamPosition(started.after + 1),
        after,
        modes,
        subgraphs,
        is_just_queued=True,
    )


def _result(follower: Follower, *, cancels: bool) -> Reply:
    query = {} if follower.after is None else {"after": follower.after}
    reply = Reply(follower.result(), headers=_addresses(follower.run, "join", query))
    return _cancelling(reply, follower) if cancels else reply


def _stream(follower: Follower, *, announces: bool, cancels: bool) -> Reply:
    query = {"after": follower.after, "stream_subgraphs": follower.subgraphs}
    addresses = _addresses(follower.run, "stream", query | {"stream_mode": follower.modes})
    reply = Reply(follower.stream(announces=announces), headers=_EVENT_STREAM | addresses)
    return _cancelling(reply, follower) if cancels else reply


def _addresses(run: Run, route: str, query: Values) -> dict[str, str]:
    """The SDKs put their base address before these."""
    again = f"{_path(run)}/{route}?{urlencode(query, doseq=True)}".removesuffix("?")
    return {"Content-Location": _path(run), "Location": again}


def _cancelling(reply: Reply, follower: Follower) -> Reply:
    reply.on_disconnect = partial(_cancel_if_at_work, follower.run, follower.call.user)
    return reply


def _cancel_if_at_work(run: Run, user: User) -> None:
    """A client may well stop reading once it has seen that a person must decide."""
    with suppress(Conflict, NotFound):
        if status_of(run) in ("pending", "running"):
            control.cancel_run(control.find_run(run.pk, user).pk, user)


def _path(run: Run) -> str:
    return f"/threads/{run.thread}/runs/{run.pk}"


def _shown(run: Run, status: str) -> Values:
    return {
        "run_id": run.pk,
        "thread_id": run.thread,
        "assistant_id": assistant_id(run.agent),
        "created_at": run.created_at,
        "updated_at": run.ended_at or run.created_at,
        "status": status,
        "metadata": run.secrets.copy().hide(RunOptions.of(run).metadata),
        "kwargs": {"input": run.input},
        "multitask_strategy": "reject",
    }
