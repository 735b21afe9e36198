"""Ask each attached server what has changed, and get a worker to look at it."""

import logging
import time
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents.loading.manifest import AgentEntry, ManifestError, list_agents
from agents.runtime.attached.server import RemoteThread, Server, ServerProblem
from approvals import audit
from approvals.accounts.users import account_named
from approvals.core import catalog
from approvals.core.locks import lock_name, lock_run, lock_thread
from approvals.core.repeating import ThreadsByKey
from approvals.core.runs.control import latest_run, take_up_thread
from approvals.core.runs.wakeups import wake
from approvals.core.waiting import IDS_IN_A_QUERY
from approvals.models import Agent, AttachedThread, Role, Run, RunStatus
from approvals.models.runs import LIVE

# It stands for whoever started a thread over there. Nobody can log in to it.
ACCOUNT = "unknown@attached-server"

logger = logging.getLogger(__name__)


def look_at_servers(threads: ThreadsByKey) -> float:
    """A round of a worker's loop. A server that hangs delays no other."""
    with suppress(ManifestError):  # which is reported wherever an agent is used
        for entry in list_agents().values():
            if entry.server:
                threads.start(entry.name, partial(_round, entry))
    return settings.HITL_ATTACHED_LOOK_SECONDS


def look_at(entry: AgentEntry) -> None:
    server, problem = Server(entry), ""
    noted = Agent.objects.filter(name=entry.name).values_list("load_error", "nodes").first()
    try:
        paused = server.paused_threads()
        if not paused:  # a misspelt name would look just the same
            server.check_assistant()
        problem = _look_at_threads(entry.name, server, paused)
    except ServerProblem as error:
        problem = str(error)
    if noted != (problem, []):
        catalog.note_agent(
            entry.name,
            load_error=problem,
            nodes=[],
            input_schema={},
            state_schema={},
            output_keys=None,
        )
        if problem:
            logger.warning("The agent %s: %s", entry.name, problem)


def _round(entry: AgentEntry) -> None:
    began = time.monotonic()
    try:
        look_at(entry)
    except Exception:
        logger.exception("The server of %s could not be looked at", entry.name)
    time.sleep(min(time.monotonic() - began, 10))  # thousands of pauses must not keep it busy


def _look_at_threads(agent: str, server: Server, paused: dict[str, RemoteThread]) -> str:
    """Returns a problem that one of them has, if any does."""
    known, ids = AttachedThread.objects.filter(agent=agent), list(paused)
    waiting = Run.objects.filter(agent=agent, status=RunStatus.WAITING).values("thread")
    seen: dict[str, str] = {}
    for at in range(0, len(ids), IDS_IN_A_QUERY):
        some = known.filter(id_there__in=ids[at : at + IDS_IN_A_QUERY])
        seen |= dict(some.values_list("id_there", "seen"))
    problems: list[str] = []
    for thread in known.filter(pk__in=waiting):
        problems += [thread.problem] if thread.refusals else []
        try:
            if _needs_a_look(thread, server, paused):
                _wake(thread.pk)
        except ServerProblem as problem:
            if not problem.status:
                raise
            problems.append(str(problem))
    for id, there in paused.items():
        if seen.get(id) != there.stamp and (
            id not in seen or _is_a_new_pause(server, known, there)
        ):
            _take_up(agent, there, seen.get(id))
    return next(iter(problems), "")


def _is_a_new_pause(server: Server, known: QuerySet[AttachedThread], there: RemoteThread) -> bool:
    """It may have gone on since the search, or only its title may have changed."""
    stored = known.filter(id_there=there.thread_id)
    if Run.objects.filter(thread__in=stored, status__in=LIVE).exists():
        return False
    snapshot = server.snapshot(there.thread_id)
    return snapshot.thread == there and not stored.filter(pause=snapshot.pause).update(
        seen=there.stamp
    )


def _needs_a_look(thread: AttachedThread, server: Server, paused: dict[str, RemoteThread]) -> bool:
    if thread.look_at:
        return thread.look_at <= timezone.now()
    try:
        return (paused.get(thread.id_there) or server.thread(thread.id_there)).stamp != thread.seen
    except ServerProblem as problem:
        if problem.status != 404:
            raise
        return True


@transaction.atomic
def _wake(thread: UUID) -> None:
    if (run := latest_run(thread)) and run.status == RunStatus.WAITING:
        wake(lock_run(run.pk))


@transaction.atomic
def _take_up(agent: str, there: RemoteThread, seen_before: str | None) -> None:
    """A pause in a thread that has no run here, or none that is live."""
    lock_name(f"attached:{agent}:{there.thread_id}")
    thread, is_new = AttachedThread.objects.get_or_create(agent=agent, id_there=there.thread_id)
    lock_thread(thread.pk)
    latest = latest_run(thread.pk)
    thread.refresh_from_db()
    if latest and latest.pruned_at:  # which cannot go on
        AttachedThread.objects.filter(pk=thread.pk).delete()
        thread = AttachedThread.objects.create(agent=agent, id_there=there.thread_id)
    elif (latest and latest.is_live) or not (is_new or thread.seen == seen_before):
        return
    AttachedThread.objects.filter(pk=thread.pk).update(seen=there.stamp)
    take_up_thread(agent, thread.pk, account_named(ACCOUNT, Role.AGENT, audit.SYSTEM))
