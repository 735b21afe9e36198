"""Threads: an account's own, and of those only one person's where a request names one."""

import hmac
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from uuid import UUID, uuid4

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from agents.loading.manifest import list_agents
from agents.protocol.assistants import assistant_id
from agents.protocol.bodies import NewThread, ThreadChange, ThreadSearch, Values, selected
from agents.protocol.interrupts import interrupts_of
from agents.protocol.routing import Call, Routes, as_id, as_json
from agents.protocol.statuses import THREAD_STATUS
from approvals.core.errors import Conflict, Invalid, NotFound
from approvals.core.locks import lock_thread
from approvals.core.policies import active_version, digest_key
from approvals.core.runs.control import latest_run
from approvals.core.runs.steps import latest_state
from approvals.core.visibility import visibility_of
from approvals.models import Run, Thread, ThreadLabel
from approvals.sql import writes
from approvals.sql.compiled import compiled_once

MOST_METADATA_BYTES, MOST_METADATA_VALUES = 64 * 1024, 500

routes = Routes()


def find_thread(call: Call, given: str, *, lock: bool = False) -> Thread:
    """Even a reviewer finds only their own: a chat page lists whatever its token can see."""
    id = as_id(given, "thread")
    if lock:
        lock_thread(id)
    if (thread := _stored(id) or _started_by_api(id)) and _is_theirs(thread, call):
        return thread
    raise NotFound("There is no such thread.")


def _is_theirs(thread: Thread, call: Call) -> bool:
    is_unused = not (thread.agent or thread.on_behalf_of)
    return (
        thread.owner_id == call.user.pk
        and (is_unused or call.person in ("", thread.on_behalf_of))
        and thread.agent not in visibility_of(call.user).hidden
    )


@writes.joined()
def make_thread(call: Call, id: UUID | None, metadata: Values, *, may_exist: bool) -> Thread:
    if id:
        lock_thread(id)
        found = _stored(id) or _started_by_api(id)
        if found and may_exist and _is_theirs(found, call):
            return found
        if found or _any_run(id):
            raise Conflict("There is already a thread with this id.")
    whose = {"owner": call.user, "on_behalf_of": call.person}
    return _insert(Thread(id or uuid4(), metadata=metadata, **whose))


@routes("POST", "/threads")
def create(call: Call) -> Values:
    new = call.read(NewThread)
    check_metadata(new.metadata)
    may_exist = new.if_exists == "do_nothing"
    return _shown(call, make_thread(call, new.thread_id, new.metadata, may_exist=may_exist))


@routes("POST", "/threads/search")
def search(call: Call) -> list[Values]:
    wanted = call.read(ThreadSearch)
    order = "-" * (wanted.sort_order == "desc") + wanted.sort_by.removeprefix("thread_")
    page = _matching(call, wanted).order_by(order, "id")[wanted.offset :][: wanted.limit]
    return [_shown(call, thread, wanted.select) for thread in page]


@routes("POST", "/threads/count")
def count(call: Call) -> int:
    return _matching(call, call.read(ThreadSearch)).count()


@routes("GET", "/threads/{thread}")
def get(call: Call, thread: str) -> Values:
    return _shown(call, find_thread(call, thread))


@routes("PATCH", "/threads/{thread}")
def update(call: Call, thread: str) -> Values:
    added = call.read(ThreadChange).metadata
    with writes.batched():
        found = find_thread(call, thread, lock=True)
        check_metadata(found.metadata | added)
        _add_metadata(found, added)
    return _shown(call, found)


def check_metadata(metadata: Values) -> None:
    if len(as_json(metadata)) > MOST_METADATA_BYTES or (
        sum(1 for _ in _leaves(metadata)) > MOST_METADATA_VALUES
    ):
        limits = f"{MOST_METADATA_VALUES} values and {MOST_METADATA_BYTES // 1024} KB"
        raise Invalid({"metadata": f"It may hold up to {limits}."})


def _matching(call: Call, wanted: ThreadSearch) -> QuerySet[Thread]:
    check_metadata(wanted.metadata)
    threads = visibility_of(call.user).hidden.left_out_of(Thread.objects.filter(owner=call.user))
    threads = threads.filter(on_behalf_of=call.person) if call.person else threads
    threads = threads.annotate(status=THREAD_STATUS)
    for key, value in wanted.metadata.items():
        labels = ThreadLabel.objects.filter(thread=OuterRef("pk"))
        has_it = Q(*(Exists(labels.filter(digest=digest)) for digest in _labels({key: value})))
        if key in ("graph_id", "assistant_id"):
            agents = [name for name in list_agents() if _keys_for(name)[key] == value]
            has_it = Q(agent__in=agents) | (Q(agent="") & has_it)
        threads = threads.filter(has_it)
    threads = threads.filter(status=wanted.status) if wanted.status else threads
    return threads.filter(pk__in=wanted.ids) if wanted.ids else threads


def _shown(call: Call, thread: Thread, select: list[str] | None = None) -> Values:
    run, values = latest_run(thread.pk), None
    metadata = (
        run.secrets.copy().hide(thread.metadata) | _keys_for(run.agent) if run else thread.metadata
    )
    if run and (not select or "values" in select):
        values = latest_state(thread.pk)
    status = (getattr(thread, "status", None) or _status(thread.pk)[0][0]) if run else "idle"
    waiting = interrupts_of(run, call.user) if run and status == "interrupted" else []
    by_task: dict[str, list[Values]] = defaultdict(list)
    for each in waiting:
        by_task[each.task].append(each.shown)
    shown = {
        "thread_id": thread.pk,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "metadata": metadata,
        "status": status,
        "config": {},
        "values": values,
        "interrupts": by_task,
    }
    return selected(shown, select)


def _keys_for(agent: str) -> Values:
    """LangGraph's servers add these to a thread's metadata, and chat pages search by them."""
    return {"graph_id": agent, "assistant_id": assistant_id(agent)}


def _started_by_api(id: UUID) -> Thread | None:
    """Such a thread gets its row when it is first asked for."""
    if not (first := next((run for run in _any_run(id) if not run.elsewhere), None)):
        return None
    with writes.batched():
        lock_thread(id)
        thread = Thread(id, owner_id=first.started_by_id, agent=first.agent)
        thread.on_behalf_of = first.on_behalf_of
        thread.created_at = thread.updated_at = first.created_at
        return _stored(id) or _insert(thread)


def _insert(thread: Thread) -> Thread:
    labels = (ThreadLabel(thread=thread, digest=digest) for digest in _labels(thread.metadata))
    writes.insert(thread, *labels)
    return thread


def _add_metadata(thread: Thread, added: Values) -> None:
    stored = thread.metadata
    old, new = _labels(stored), _labels(stored | added)
    if old - new:
        thread.labels.filter(digest__in=old - new).delete()
    writes.update(thread, {"metadata": stored | added, "updated_at": timezone.now()})
    writes.insert(*(ThreadLabel(thread=thread, digest=digest) for digest in new - old))


def _labels(metadata: Values) -> set[str]:
    key = digest_key(active_version()) if metadata else b""
    texts = (json.dumps(leaf).encode() for leaf in _leaves(metadata))
    return {hmac.digest(key, b"label" + text, "sha256").hex()[:32] for text in texts}


def _leaves(value: Any, path: tuple[str | None, ...] = ()) -> Iterator[Any]:
    """So a search finds metadata that contains what it gives, as with PostgreSQL's `@>`."""
    if isinstance(value, dict | list):
        yield from [(path, type(value).__name__, None)] if path else ()
        for key, item in value.items() if isinstance(value, dict) else ((None, v) for v in value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, int(value) if isinstance(value, float) and value.is_integer() else value


def _stored(id: UUID) -> Thread | None:
    return next(iter(_thread(id)), None)


@compiled_once
def _thread(id: UUID) -> QuerySet[Thread]:
    return Thread.objects.filter(pk=id)


@compiled_once
def _status(id: UUID) -> QuerySet[Thread, tuple[str]]:
    return Thread.objects.filter(pk=id).values_list(THREAD_STATUS)


@compiled_once
def _any_run(thread: UUID) -> QuerySet[Run]:
    needed = ("agent", "started_by", "on_behalf_of", "elsewhere", "created_at")
    return Run.objects.filter(thread=thread).only(*needed).order_by("created_at")[:1]
