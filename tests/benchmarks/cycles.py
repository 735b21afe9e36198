"""Pause-and-resume cycles, taking turns with Aegra on one PostgreSQL server."""

import time
from contextlib import contextmanager
from statistics import median
from uuid import uuid4

from langgraph_sdk import get_sync_client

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
from tests.support.aegra import PYTHON
from tests.support.aegra import Aegra as Server
from tests.support.waiting import wait_for

DECISIONS, WARM_UP = 150, 20
ROUNDS, RUNS_IN_A_ROUND = 7, 60
NO_AEGRA = "  Aegra needs Python 3.12 or later. Without it, these figures stand alone."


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
    if not PYTHON.exists():
        print(NO_AEGRA)
        yield None
        return
    with Server(postgres, PROJECT, folder) as server:
        yield Aegra(server.start().http, Database(server.database), effects)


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
        show(system.name, beside(ms, None if system is peer else times.get(peer)))


def tokens(postgres):
    """From asking for a streamed run to its first token"""
    with warm_systems(postgres) as (systems, peer, _):
        site = systems[0].site
        clients = {
            "HITL Review": get_sync_client(url=f"{site.url}/langgraph", api_key=site.tokens["app"])
        }
        if peer:
            clients["Aegra"] = get_sync_client(url=str(peer.http.base_url))
        for agent in ("talking", "talking_async"):
            times = {name: [] for name in clients}
            for _ in range(WARM_UP + DECISIONS):
                for name, client in clients.items():
                    times[name].append(1000 * seconds_to_first_token(client, agent))
            theirs = times.get("Aegra", [])[WARM_UP:]
            for name, ms in times.items():
                show(f"{name}, {agent}", beside(ms[WARM_UP:], None if name == "Aegra" else theirs))


def seconds_to_first_token(client, agent):
    thread, input = client.threads.create()["thread_id"], {"messages": [("user", "Hello")]}
    time.sleep(0.05)  # each begins at rest
    began, modes = time.perf_counter(), ["values", "messages-tuple"]
    parts = client.runs.stream(thread, agent, input=input, stream_mode=modes)
    first, *_ = [time.perf_counter() for part in parts if part.event == "messages"]
    return first - began


def beside(ms, theirs):
    text = f"p50 {median(ms):.1f} ms, p95 {p95(ms):.1f} ms"
    return (
        f"{text} ({median(ms) / median(theirs):.2f}x, {p95(ms) / p95(theirs):.2f}x)"
        if theirs
        else text
    )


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
