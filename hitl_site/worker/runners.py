"""The main process's view of its runners: which takes a run, and which has to go.

Runs share a process, so one that hangs or kills it must not fail the others. A hung run is failed,
and its process is replaced once the others have left. When a process dies, we cannot tell
which run killed it. So its runs try again in smaller groups, and alone on the last two of five.
"""

import logging
import os
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from multiprocessing.connection import Connection
from typing import Any
from uuid import UUID

from django.conf import settings

from approvals.core.runs.leases import MAX_CRASHES
from hitl_site.worker.fork_server import ForkServer, kill_with_its_programs
from hitl_site.worker.runner import REPORT_EVERY_SECONDS, SHOW_STACKS_AND_DIE, Report

# How many runs may share a process, by their crashes in a row. After more, each is alone.
RUNS_TOGETHER = (inf, inf, 10)
MOST_FOR_RECOVERY, MOST_RUNNERS = 6, 12
STALLED_AFTER_SECONDS = 4 * REPORT_EVERY_SECONDS
SPARE_FOR_SECONDS, GRACE_SECONDS = 30, 5
DEATHS_TO_BLAME_AN_IMPORT = 2

logger = logging.getLogger(__name__)


@dataclass
class Slot:
    has_begun: bool = False
    seconds: float = 0


@dataclass(eq=False)
class Runner:
    pid: int
    pipe: Connection
    runs: dict[UUID, Slot] = field(default_factory=dict)
    crashes: int = 0  # of each of those
    hung: set[UUID] = field(default_factory=set)  # past the time limit, inside a tool
    loading: str = ""
    is_loaded: bool = False
    is_retired: bool = False  # it takes no more runs
    dismissed_for: float | None = None
    silent_for: float = 0
    idle_for: float = 0
    blocked_for: float | None = None  # its event loop
    blocker: UUID | None = None

    @property
    def is_stalled(self) -> bool:
        return self.silent_for > STALLED_AFTER_SECONDS

    @property
    def is_blocked(self) -> bool:
        return (self.blocked_for or 0) > STALLED_AFTER_SECONDS

    @property
    def starting(self) -> int:
        return sum(not slot.has_begun for slot in self.runs.values())

    def takes(self, crashes: int) -> bool:
        room = RUNS_TOGETHER[crashes] if crashes < len(RUNS_TOGETHER) else 1
        fits = not self.runs or (self.crashes == crashes and len(self.runs) < room)
        return fits and not (self.is_retired or self.is_stalled or self.is_blocked)

    def hear(self, report: Report, about: Any) -> None:
        if report is Report.LOADING:
            self.loading = about
            return
        self.is_loaded, self.silent_for = True, 0
        if report is Report.ALIVE:
            self.blocked_for = None
        elif report is Report.BLOCKED:
            self.blocked_for = (self.blocked_for or 0) if about == self.blocker else 0
            self.blocker = about
        elif report is Report.BEGUN:
            self.runs.get(about, Slot()).has_begun = True
        else:
            self.runs.pop(about, None)
            self.hung.discard(about)

    def send(self, run_id: UUID, crashes: int) -> None:
        self.runs[run_id], self.crashes = Slot(), crashes
        with suppress(OSError):  # it has died, which its pipe is about to show
            self.pipe.send((run_id, crashes))

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def dismiss(self) -> None:
        """For one that has no runs."""
        self.is_retired, self.dismissed_for = True, 0
        with suppress(OSError):
            self.pipe.send(None)

    def kill(self, why: str) -> None:
        if self.dismissed_for is None:
            logger.warning("Runner %s is stopped, since %s. Its threads were at:", self.pid, why)
            self.is_retired, self.dismissed_for = True, GRACE_SECONDS - 1
            self.signal(SHOW_STACKS_AND_DIE)


class Runners(list[Runner]):
    def __init__(self, forks: ForkServer, usual: int) -> None:
        self.forks, self.usual = forks, usual
        self.deaths_loading: Counter[str] = Counter()

    def forget(self, runner: Runner) -> None:
        """One that has ended."""
        self.remove(runner)
        runner.pipe.close()
        if runner.runs or runner.hung or runner.dismissed_for is None:
            kill_with_its_programs(runner.pid)
        if not runner.is_loaded:
            self.deaths_loading[runner.loading] += 1
            logger.warning("Runner %s died loading %s", runner.pid, runner.loading or "the agents")
        elif runner.runs or runner.dismissed_for is None:
            logger.warning("Runner %s died with %s runs", runner.pid, len(runner.runs))

    def note_loaded(self) -> None:
        """Deaths count only in a row, since a process can be killed from outside at any time."""
        self.deaths_loading = Counter({name: self.deaths_loading[name] for name in self._fatal()})

    def replenish(self) -> None:
        while sum(not runner.is_retired for runner in self) < self.usual and self._start():
            pass

    def one_for(self, crashes: int) -> Runner | None:
        """None if the run has to wait. The runner may still be loading."""
        suspects = [r.crashes for r in self if r.runs and r.crashes >= len(RUNS_TOGETHER)]
        # Some deaths take the whole worker, so a last try has no other suspect beside it.
        if (
            crashes >= len(RUNS_TOGETHER)
            and suspects
            and max(crashes, *suspects) >= MAX_CRASHES - 1
        ):
            return None
        willing = [runner for runner in self if runner.takes(crashes)]
        if not crashes:
            usual = willing[: self.usual]
            return (
                min(usual, key=lambda r: (not r.is_loaded, len(r.runs)), default=None)
                or self._start()
            )
        if busy := [runner for runner in willing if runner.runs]:
            return busy[0]
        if sum(bool(runner.runs and runner.crashes) for runner in self) >= MOST_FOR_RECOVERY:
            return None
        loaded = [runner for runner in willing if runner.is_loaded]
        return (loaded or willing)[-1] if willing else self._start()

    def pass_time(self, seconds: float, *, database_is_stuck: bool) -> Iterator[UUID]:
        """Yields the runs that have reached the time limit, and forgets them."""
        for runner in [runner for runner in self if runner.is_loaded]:
            if runner.dismissed_for is not None:
                runner.dismissed_for += seconds
                if runner.dismissed_for > GRACE_SECONDS:
                    runner.signal(signal.SIGKILL)
                continue
            runner.silent_for += seconds
            runner.idle_for = 0 if runner.runs else runner.idle_for + seconds
            if runner.blocked_for is not None:
                runner.blocked_for += seconds
            if runner.is_stalled:
                runner.signal(signal.SIGCONT)  # in case someone stopped only this process
            yield from _overdue(runner, seconds)
            if why := _why_to_kill(runner, database_is_stuck=database_is_stuck):
                runner.kill(why)
        willing = [runner for runner in self if runner.takes(0)]
        for spare in willing[self.usual :]:
            if spare.idle_for > SPARE_FOR_SECONDS:
                spare.dismiss()

    def _start(self) -> Runner | None:
        if len(self) >= MOST_RUNNERS:
            return None
        self.append(runner := Runner(*self.forks.start_child()))
        with suppress(OSError):
            runner.pipe.send(self._fatal())
        return runner

    def _fatal(self) -> list[str]:
        return [name for name, n in self.deaths_loading.items() if n >= DEATHS_TO_BLAME_AN_IMPORT]


def _is_shared(runner: Runner) -> bool:
    return len(runner.runs) != 1 or runner.is_retired


def _overdue(runner: Runner, seconds: float) -> Iterator[UUID]:
    if runner.is_stalled and _is_shared(runner):  # nobody knows whose time it is
        return
    for run_id, slot in list(runner.runs.items()):
        if not runner.is_blocked or run_id == runner.blocker:
            slot.seconds += seconds
        if slot.seconds > settings.HITL_TIME_LIMIT:
            del runner.runs[run_id]
            runner.hung.add(run_id)
            runner.is_retired = True  # a thread cannot be killed
            yield run_id


def _why_to_kill(runner: Runner, *, database_is_stuck: bool) -> str | None:
    patience = max(
        STALLED_AFTER_SECONDS, min(settings.HITL_LONGEST_STALL, settings.HITL_TIME_LIMIT)
    )
    if runner.silent_for > patience and (_is_shared(runner) or database_is_stuck):
        return "some code in it has not let go of the GIL"
    if (runner.blocked_for or 0) > patience and runner.blocker not in runner.runs:
        return "code that no run waits for is blocking its event loop"
    return "a run in it has hung" if runner.is_retired and not runner.runs else None
