"""Hand the runs that are due to runner processes, those that a person has decided first.

The database is the queue. A message only saves the wait for the next look at it, so a worker that
is full can drop one, and runs go on while Redis is down.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import wait
from uuid import UUID

from django.conf import settings

from agents.runtime.heartbeat_thread import HeartbeatThread
from approvals.core.runs import holders, leases
from approvals.core.runs.wakeups import due_runs
from hitl_site.worker.fork_server import ForkServer
from hitl_site.worker.runner import Report, run_what_comes
from hitl_site.worker.runners import GRACE_SECONDS, Runner, Runners

KEPT_FOR_BEGUN_RUNS = 0.1  # of the slots
LOOK_EVERY_SECONDS, WATCH_EVERY_SECONDS = 0.5, 0.25
LOOK_AT = 50
# A runner that is sent runs faster than it begins them would only make all of them slow.
STARTING_AT_ONCE = {True: 16, False: 2}  # by whether the run has begun before
TIME_LIMIT = (
    "The graph worked for over {:,} seconds without pausing or ending, so it was stopped. "
    "If it needs longer, raise HITL_TIME_LIMIT and retry."
)

logger = logging.getLogger(__name__)


class Scheduler:
    """One thread watches the runners, and never waits for the database. Another reads that."""

    def __init__(
        self, slots: int, heartbeat: HeartbeatThread, is_stopping: Callable[[], bool]
    ) -> None:
        self.slots, self.heartbeat, self.holder = slots, heartbeat, heartbeat.holder.id
        self.is_stopping = is_stopping
        self.forks = ForkServer(partial(run_what_comes, self.holder))
        # SQLite has one writer at a time, so embedded a second process would gain little.
        self.runners = Runners(self.forks, min(slots, 2) if settings.HITL_PRODUCTION else 1)
        self.changed = threading.Condition()  # guards all that follows, and the runners
        # By whether they have begun: the runs to hand out, with their crashes in a row.
        self.waiting: dict[bool, dict[UUID, int]] = {True: {}, False: {}}
        self.has_more = {True: True, False: True}  # in the database
        self.overdue: set[UUID] = set()
        self.look_now, self.ended = threading.Event(), threading.Event()
        self.has_lost_runs = False

    def start(self) -> None:
        for name, loop in {"runners": self._watch, "scheduler": self._keep_looking}.items():
            threading.Thread(target=self._vital, args=[loop], name=name, daemon=True).start()

    def offer(self, run_id: UUID, *, has_begun: bool) -> None:
        with self.changed:
            waiting = self.waiting[has_begun]
            if len(waiting) >= LOOK_AT or (self.has_more[has_begun] and not has_begun):
                self.has_more[has_begun] = True  # it takes its place in the queue
            else:
                waiting.setdefault(run_id, 0)
            self._hand_out()

    def wait_until_loaded(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: any(runner.is_loaded for runner in self.runners))

    def in_hand(self) -> set[UUID]:
        with self.changed:
            return self.overdue.union(*(runner.runs for runner in self.runners))

    def drain(self) -> None:
        self.is_stopping = lambda: True
        with self.changed:
            self.changed.wait_for(lambda: self.ended.is_set() or not self.in_hand())
            for runner in [runner for runner in self.runners if runner.is_loaded]:
                runner.dismiss()
            self.changed.wait_for(lambda: not any(r.is_loaded for r in self.runners), GRACE_SECONDS)

    def end(self) -> None:
        with self.changed:
            self.ended.set()
            self.forks.close()
            self.changed.notify_all()

    def _vital(self, loop: Callable[[], None]) -> None:
        """A worker that lived on without either thread would look well and do nothing."""
        try:
            loop()
        except Exception:
            if not self.ended.is_set():
                logger.exception("The worker cannot go on")
                os._exit(1)

    def _hand_out(self) -> None:
        if self.is_stopping() or self.ended.is_set():
            return
        in_hand = self.in_hand()
        for has_begun, waiting in self.waiting.items():
            most = self.slots - (0 if has_begun else int(self.slots * KEPT_FOR_BEGUN_RUNS))
            for run_id, crashes in list(waiting.items()):
                if len(in_hand) >= most:
                    break
                runner = None if run_id in in_hand else self.runners.one_for(crashes)
                if runner and runner.is_loaded and runner.starting < STARTING_AT_ONCE[has_begun]:
                    runner.send(run_id, waiting.pop(run_id))
                    in_hand.add(run_id)
                elif runner and not crashes:
                    break
            if self.has_more[has_begun] and not waiting and len(in_hand) < most:
                self.look_now.set()

    def _watch(self) -> None:
        watched_at = time.monotonic() - WATCH_EVERY_SECONDS
        while not self.ended.is_set():
            with self.changed:
                by_pipe = {runner.pipe: runner for runner in self.runners}
            ready = wait(by_pipe, WATCH_EVERY_SECONDS / 2)
            with self.changed:
                for pipe in ready:
                    self._hear(by_pipe[pipe])  # type: ignore[index]
                if (seconds := time.monotonic() - watched_at) >= WATCH_EVERY_SECONDS:
                    watched_at += seconds
                    # A gap in this process's own time, as when it was frozen, counts for nobody.
                    self._pass_time(min(seconds, 2 * WATCH_EVERY_SECONDS))
                self._hand_out()
                self.changed.notify_all()

    def _hear(self, runner: Runner) -> None:
        try:
            report, about = runner.pipe.recv()
        except (EOFError, OSError):
            self.runners.forget(runner)
            if not runner.is_loaded:
                time.sleep(1)  # or whatever kills it would keep a core busy
            self.has_lost_runs = True
            self.look_now.set()
            return
        if report is not Report.LOADING and not runner.is_loaded:
            self.runners.note_loaded()
        runner.hear(report, about)
        if report is Report.DUE_AGAIN:
            self.look_now.set()

    def _pass_time(self, seconds: float) -> None:
        # A stalled runner may hold SQLite's one write lock.
        is_stuck = time.monotonic() - self.heartbeat.stored_at > settings.HITL_LONGEST_STALL
        self.overdue.update(self.runners.pass_time(seconds, database_is_stuck=is_stuck))
        if not (self.is_stopping() or self.ended.is_set()):
            self.runners.replenish()

    def _keep_looking(self) -> None:
        checked_at = 0.0
        while not self.ended.is_set():
            self.look_now.clear()
            try:
                self._fail_overdue()
                if self.has_lost_runs or time.monotonic() > checked_at + 4 * LOOK_EVERY_SECONDS:
                    self.has_lost_runs, checked_at = False, time.monotonic()
                    self._free_lost_runs()
                self._look()
            except Exception as error:
                logger.warning("The worker could not look for runs: %s", error)
                time.sleep(LOOK_EVERY_SECONDS)
            self.look_now.wait(LOOK_EVERY_SECONDS)

    def _fail_overdue(self) -> None:
        for run_id in self.overdue.copy():
            error = TIME_LIMIT.format(settings.HITL_TIME_LIMIT)
            logger.warning("Run %s: %s", run_id, error)
            stays_held = leases.fail_hung_run(run_id, self.holder, error)
            with self.changed:
                self.overdue.discard(run_id)
                for runner in () if stays_held else self.runners:
                    runner.hung.discard(run_id)

    def _free_lost_runs(self) -> None:
        """Those whose runner has died, or could not reach the database to let go."""
        own = holders.held_runs().filter(holder=self.holder)
        held = list(own.values_list("pk", "lease"))
        with self.changed:
            in_hand = self.in_hand().union(*(runner.hung for runner in self.runners))
        for run_id, lease in held:
            if run_id not in in_hand:
                holders.free(own.filter(pk=run_id, lease=lease))

    def _look(self) -> None:
        found = {}
        for has_begun in self.waiting:
            due = due_runs(begun=has_begun).only("status", "crashes").order_by("crashes", "due_at")
            found[has_begun] = list((due if has_begun else due.order_by("due_at"))[:LOOK_AT])
        with self.changed:
            in_hand = self.in_hand()
            for has_begun, runs in found.items():
                free = {
                    run.pk: leases.crashes_in_a_row(run) for run in runs if run.pk not in in_hand
                }
                self.waiting[has_begun] |= free
                self.has_more[has_begun] = len(runs) == LOOK_AT
            self._hand_out()
