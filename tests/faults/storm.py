"""Faults that strike a production site one after another, in a seeded order."""

import os
import signal
import threading
from collections import Counter
from contextlib import suppress

import psycopg
from celery import Celery

from approvals.core.runs.wakeups import ADVANCE_TASK
from tests.faults.cases import Case
from tests.support.processes import runners_of, signal_all
from tests.support.waiting import wait_for

CONCURRENCY = 8


class Storm:
    def __init__(self, site, postgres, office, cases, dice):
        self.site, self.postgres, self.office = site, postgres, office
        self.cases, self.dice = cases, dice
        self.workers = [site.start_worker(CONCURRENCY) for _ in range(2)]
        self.struck, self.over = Counter(), threading.Event()

    def rage(self, calm_seconds, rounds):
        """Each round has every fault."""
        faults = [
            *[self.kill_a_runner] * 4,
            *[self.repeat_messages] * 2,
            self.kill_a_worker,
            self.freeze_a_worker,
            self.empty_redis,
            self.restart_redis,
            self.fail_redis_over,
            self.restart_postgres,
            self.crash_postgres,
            self.drop_a_connection,
        ]
        while rounds and not self.over.is_set():
            rounds -= 1
            for fault in self.dice.sample(faults, len(faults)):
                self.over.wait(self.dice.uniform(0, 2 * calm_seconds))
                assert [worker.poll() for worker in self.workers] == [None, None]
                fault()
                self.struck[fault.__name__] += 1
            self.fill_every_slot()

    def fill_every_slot(self):
        """A worker that lives on but takes no work would hide behind the other."""
        slots = range(CONCURRENCY * len(self.workers))
        probes = [self.office.start(Case(self.site, "slow")) for _ in slots]

        def all_at_work():
            return all(probe.lines("effect") for probe in probes)

        wait_for(all_at_work, "every slot of both workers to take a run")
        for probe in probes:
            probe.signal("released")
        for probe in probes:
            assert self.office.wait_for_end(probe)["status"] == "completed"

    def kill_a_runner(self):
        if pool := [pid for worker in self.workers for pid in runners_of(worker)]:
            with suppress(ProcessLookupError):
                os.kill(self.dice.choice(pool), signal.SIGKILL)

    def kill_a_worker(self):
        os.killpg(self.workers.pop(self.dice.randrange(2)).pid, signal.SIGKILL)
        self.workers.append(self.site.start_worker(CONCURRENCY))
        # A command that finds the database down as it starts says so, and exits.
        wait_for(lambda: runners_of(self.workers[-1]), "the new worker to start")

    def freeze_a_worker(self):
        worker = self.dice.choice(self.workers)
        # Frozen just before an effect, it would still go on to have it. So nobody can yet say
        # that an effect did not happen.
        self.office.trusts_the_books = False
        signal_all(worker.pid, signal.SIGSTOP)
        self.over.wait(10)
        signal_all(worker.pid, signal.SIGCONT)
        self.over.wait(2)
        self.office.trusts_the_books = True

    def repeat_messages(self):
        started = [case.run for case in self.cases if case.run]
        with Celery(broker=self.site.redis.url, set_as_current=False) as celery:
            for run in started[-30:] * 3:
                celery.send_task(ADVANCE_TASK, [run], queue="hitl")

    def empty_redis(self):
        self.site.redis.client.flushall()

    def restart_redis(self):
        self.site.redis.stop()
        self.over.wait(2)
        self.site.redis.start()

    def fail_redis_over(self):
        self.site.redis.become_replica()
        self.over.wait(2)
        self.site.redis.become_primary()

    def restart_postgres(self):
        self.postgres.stop()
        self.postgres.start()

    def crash_postgres(self):
        self.postgres.process.send_signal(signal.SIGQUIT)  # no checkpoint: it recovers from its log
        self.postgres.process.wait()
        self.postgres.start()

    def drop_a_connection(self):
        """Unlike a restart, this leaves the same process's other connections open."""
        with psycopg.connect(self.site.env["DATABASE_URL"], autocommit=True) as connection:
            for _ in range(50):
                dropped = connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND state = 'idle in transaction'"
                )
                if dropped.fetchall() or self.over.wait(0.02):
                    return
