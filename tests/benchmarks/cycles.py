"""Pause-and-resume cycles, taking turns with Aegra on one PostgreSQL server."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from uuid import uuid4

import httpx

from tests.benchmarks.rig import (
    PROJECT,
    Database,
    Effects,
    from_clients,
    p95,
    production,
    seconds_of,
    show,
)
from tests.support.servers import free_port
from tests.support.waiting import wait_for

DECISIONS = 150
ROUNDS, RUNS_IN_A_ROUND = 7, 60
AEGRA = Path(os.environ.get("AEGRA_VENV", ".venv-aegra")).absolute() / "bin" / "python"
NO_AEGRA = """\
  Aegra is not installed, so these figures stand alone. To compare, with Python 3.12 or later:
      python3.12 -m venv .venv-aegra
      .venv-aegra/bin/pip install aegra-api==0.11.0 'setuptools<80'"""


class Guarded:
    name, agent, decision = "HITL Review, guarded call", "paying", {}

    def __init__(self, site, effects):
        self.site, self.input = site, {"port": effects.port}

    def start(self, _=None):
        self.site.start_run(self.agent, self.input)

    def settle(self):
        self.site.settle()

    def paused(self):
        return self.site.open_review_ids()

    def resume(self, review_id):
        self.site.approve(review_id, **self.decision)

    def failures(self):
        return self.site.count_runs("failed")


class Interrupted(Guarded):
    name, agent = "HITL Review, interrupt()", "interrupting"
    decision = {"verdict": "answer", "answer": "yes"}


class Aegra:
    name = "Aegra, interrupt()"

    def __init__(self, http, db, effects):
        self.http, self.db, self.input = http, db, {"port": effects.port}

    def start(self, _=None):
        self.start_run("interrupting", self.input)  # it makes the thread too, which saves a request

    def settle(self):
        self.db.wait_for_none("runs WHERE status IN ('pending', 'running')")

    def paused(self):
        threads = self.db.rows("SELECT thread_id FROM thread WHERE status = 'interrupted'")
        return [id for (id,) in threads]

    def resume(self, thread):
        self._run(thread, command={"resume": "yes"})

    def failures(self):
        return self.db.value("SELECT count(*) FROM runs WHERE status = 'error'")

    def start_run(self, agent, input):
        self._run(uuid4(), agent, input=input)

    def _run(self, thread, agent="interrupting", **what):
        body = {"assistant_id": agent, "durability": "sync", **what}
        self.http.post(f"/threads/{thread}/runs", json=body).raise_for_status()


@contextmanager
def aegra(postgres, folder, effects):
    if not AEGRA.exists():
        print(NO_AEGRA)
        yield None
        return
    folder = shutil.copytree(PROJECT, folder / "aegra")
    port, url = str(free_port()), postgres.new_database().replace("postgres:", "postgresql:")
    env = {"DATABASE_URL": url, "HOST": "127.0.0.1", "PORT": port}
    env |= {"OTEL_TARGETS": "", "LOG_LEVEL": "WARNING"}
    serve = [AEGRA, "-m", "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port", port]
    log = folder / "aegra.log"
    with (
        log.open("w") as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
        subprocess.Popen(
            [*serve, "--no-access-log"], env=env, cwd=folder, stdout=output, stderr=output
        ) as server,
    ):

        def answers():
            assert server.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return http.get("/health").is_success

        try:
            wait_for(answers, "Aegra to start")
            yield Aegra(http, Database(url), effects)
        finally:
            server.kill()


@contextmanager
def warm_systems(postgres):
    with (
        Effects() as effects,
        production(postgres) as site,
        aegra(postgres, site.folder, effects) as peer,
    ):
        systems = [Guarded(site, effects), Interrupted(site, effects), *filter(None, [peer])]
        for system in systems:
            cycle(system, effects, 30)
        yield systems, peer, effects


def cycle(system, effects, runs):
    from_clients(system.start, range(runs))
    system.settle()
    paused = system.paused()
    assert len(paused) == runs, f"{system.name} paused {len(paused)} runs of {runs}"
    arrival = effects.expect(runs)
    from_clients(system.resume, paused)
    arrival.result()
    system.settle()
    assert not system.failures()


def latency(postgres):
    """Decision to effect"""
    with warm_systems(postgres) as (systems, peer, effects):
        times = {system: [] for system in systems}
        for _ in range(DECISIONS):
            for system in systems:
                system.start()
                system.settle()
                (paused,) = wait_for(system.paused, "the run to pause")
                times[system].append(1000 * effects.seconds_from(system.resume, paused))
                system.settle()
    for system, ms in times.items():
        text = f"p50 {median(ms):.1f} ms, p95 {p95(ms):.1f} ms"
        if peer and system is not peer:
            text += f" ({median(ms) / median(times[peer]):.2f}x, {p95(ms) / p95(times[peer]):.2f}x)"
        show(system.name, text)


def throughput(postgres):
    """Pause-and-resume cycles a second"""
    with warm_systems(postgres) as (systems, peer, effects):
        rates = {system: [] for system in systems}
        for _ in range(ROUNDS):
            for system in systems:
                seconds = seconds_of(cycle, system, effects, RUNS_IN_A_ROUND)
                rates[system].append(RUNS_IN_A_ROUND / seconds)
    for system, ours in rates.items():
        text = f"{median(ours):.1f}"
        if peer and system is not peer:
            ratios = [rate / theirs for rate, theirs in zip(ours, rates[peer], strict=True)]
            text += f" ({median(ratios):.2f}x; rounds from {min(ratios):.2f} to {max(ratios):.2f})"
        show(system.name, text)
