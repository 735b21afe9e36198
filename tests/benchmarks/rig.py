"""What every measure starts from: the product in production mode, and a way to see effects."""

import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import psycopg

from tests.support.site import Site
from tests.support.waiting import PATIENCE_SECONDS

PROJECT = Path(__file__).parent / "project"
CLIENTS = 4


class Database:
    """Progress is read here, so that polling costs neither server any requests."""

    def __init__(self, url):
        self.connection = psycopg.connect(url, autocommit=True)
        self.connection.execute("CREATE EXTENSION pg_stat_statements")
        self.connection.execute("SET pg_stat_statements.track = none")

    def rows(self, sql, *values):
        return self.connection.execute(sql, values or None).fetchall()

    def value(self, sql, *values):
        return self.rows(sql, *values)[0][0]

    def statements(self, only="true"):
        """So far in this database, apart from the benchmark's own."""
        return self.value(
            "SELECT coalesce(sum(calls), 0)::bigint FROM pg_stat_statements "
            "WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) "
            f"AND {only}"
        )

    def wait_for_none(self, rows):
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while self.value(f"SELECT EXISTS (SELECT 1 FROM {rows})"):
            assert time.monotonic() < deadline, f"Gave up waiting for {rows}"
            time.sleep(0.02)


class EmbeddedDatabase(Database):
    def __init__(self, folder):
        self.connection = sqlite3.connect(folder / "data" / "hitl.sqlite3")

    def rows(self, sql, *values):
        return self.connection.execute(sql.replace("%s", "?"), values).fetchall()


class Effects:
    """A graph's effect is a datagram to this socket."""

    def __enter__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(PATIENCE_SECONDS)
        self.port = self.socket.getsockname()[1]
        self.listener = ThreadPoolExecutor(1)
        return self

    def __exit__(self, *_):
        self.listener.shutdown(wait=False)
        self.socket.close()

    def expect(self, count=1):
        """A future for the time at which the last of them arrives."""
        return self.listener.submit(self._receive, count)

    def _receive(self, count):
        for _ in range(count):
            self.socket.recv(16)
        return time.perf_counter()

    def seconds_from(self, cause, *args):
        arrival, began = self.expect(), time.perf_counter()
        cause(*args)
        return arrival.result() - began


class Product(Site):
    def __init__(self, folder, postgres):
        super().__init__(folder, postgres, quick=False, HITL_AGENTS=PROJECT / "langgraph.json")

    @cached_property
    def db(self):
        """Only once the site has started, which gives it its database."""
        return Database(self.env["DATABASE_URL"]) if self.redis else EmbeddedDatabase(self.folder)

    def settle(self):
        self.db.wait_for_none("approvals_run WHERE due_at IS NOT NULL")

    def count_runs(self, status):
        return self.db.value("SELECT count(*) FROM approvals_run WHERE status = %s", status)

    def open_review_ids(self):
        waiting = "SELECT id FROM approvals_review WHERE status = 'open' AND kind <> 'spot_check'"
        return [id for (id,) in self.db.rows(waiting)]

    def approve(self, review_id, verdict="approve", **more):
        reply = self.decide({"id": review_id, "version": 1}, verdict, **more)
        assert reply.status_code == 201, reply.text

    def run_to_end(self, agent, input):
        run = self.start_run(agent, input)
        self.settle()
        ending = "SELECT status, error FROM approvals_run WHERE id = %s"
        ((status, error),) = self.db.rows(ending, run)
        assert status == "completed", error or status
        return run


@contextmanager
def production(postgres, *, workers=1, slots=None):
    """Or embedded, if `postgres` is None."""
    with TemporaryDirectory(prefix="hitl-bench-") as folder, Product(folder, postgres) as site:
        yield site.start(workers=workers, concurrency=slots)
        site.db.connection.close()
        site.log.unlink()  # it is printed only after a failure


def from_clients(request, items):
    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(request, items))


def seconds_of(work, *args):
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def p95(samples):
    return quantiles(samples, n=20, method="inclusive")[-1]


def show(name, text):
    print(f"  {name:<44}{text}", flush=True)
