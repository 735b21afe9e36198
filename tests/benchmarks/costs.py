"""What a call, a cycle, a parked run and a long run cost."""

import time
from statistics import median
from uuid import uuid4

from langgraph.checkpoint.postgres import PostgresSaver

from tests.benchmarks import copies
from tests.benchmarks.cycles import Guarded, cycle
from tests.benchmarks.processes import cpu_seconds, megabytes
from tests.benchmarks.project.guarded_graphs import stepping
from tests.benchmarks.rig import Effects, from_clients, production, seconds_of, show

STEPS, ROUNDS = 100, 7
CYCLES = 300
PARKED, REALLY_PARKED = 10_000, 2_000
_OUR_TABLES = ("step", "action", "review", "auditevent")
_LANGGRAPHS_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")


def call(postgres):
    """An automatic guarded call, beside a checkpointed step"""
    with (
        production(postgres, slots=1) as site,
        PostgresSaver.from_conn_string(postgres.new_database()) as saver,
    ):
        saver.setup()
        bare = stepping.builder.compile(checkpointer=saver)

        def in_product(steps, guard):
            run = site.run_to_end("stepping", {"steps": steps, "guard": guard})
            took = "SELECT ended_at - created_at FROM approvals_run WHERE id = %s"
            return site.db.value(took, run).total_seconds()

        def in_langgraph(steps):
            config = {"configurable": {"thread_id": str(uuid4())}, "recursion_limit": 2 * STEPS}
            input = {"steps": steps, "guard": False}
            return seconds_of(lambda: bare.invoke(input, config, durability="sync"))

        rounds = []
        for _ in range(ROUNDS):
            shortest, plain = in_product(1, False), in_product(STEPS + 1, False)
            guarded = in_product(STEPS + 1, True)
            alone = in_langgraph(STEPS + 1) - in_langgraph(1)
            rounds.append(
                ((guarded - plain) / (STEPS + 1), (plain - shortest) / STEPS, alone / STEPS)
            )
    guarding, step, bare_step = (1000 * median(seconds) for seconds in zip(*rounds, strict=True))
    show("Guarding a call adds", f"{guarding:.1f} ms")
    show("A step under HITL Review", f"{step:.1f} ms (the call is {guarding / step:.2f}x)")
    show(
        "A step in LangGraph alone", f"{bare_step:.1f} ms (the call is {guarding / bare_step:.2f}x)"
    )


def writes(postgres):
    """What one pause-and-resume cycle takes"""
    with Effects() as effects, production(postgres) as site:
        system, db = Guarded(site, effects), site.db

        def counters():
            db.wait_for_none("approvals_auditevent WHERE position IS NULL")
            db.wait_for_none("approvals_outboxentry")
            return {
                "Statements": db.statements(),
                "Rows written": db.rows_written(),
                "Transactions that write": db.value(
                    "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
                ),
                "Write-ahead log, kB": db.value("SELECT pg_current_wal_lsn() - '0/0'") / 1000,
                "Growth, kB": db.value("SELECT pg_database_size(current_database())") / 1000,
                "CPU of PostgreSQL, ms": 1000 * cpu_seconds(postgres.process),
                "CPU of the worker, ms": 1000 * cpu_seconds(site.processes[-1]),
                "CPU of the web server, ms": 1000 * cpu_seconds(site.server),
                "CPU of Redis, ms": 1000 * cpu_seconds(site.redis.process),
            }

        cycle(system, effects, 60)
        before = counters()
        for _ in range(CYCLES // 60):
            cycle(system, effects, 60)
        for name, after in counters().items():
            show(name, f"{(after - before[name]) / CYCLES:.1f}")


def parked(postgres):
    """A worker with 10,000 runs parked"""
    with Effects() as effects, production(postgres) as site:
        system, worker = Guarded(site, effects), site.processes[-1]

        def held():
            time.sleep(3)  # a few sweeps
            connections = (
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
                "AND starts_with(application_name, 'hitl-worker-')"
            )
            return megabytes(worker), site.db.value(connections)

        cycle(system, effects, 100)
        memory, connections = held()
        show("None parked", f"{memory:.0f} MB, {connections} connections")
        originals = copies.make_originals(site)
        from_clients(system.start, range(REALLY_PARKED - 1))
        site.settle()
        copies.add_waiting_runs(site.db, originals, PARKED - REALLY_PARKED)
        more_memory, connections = held()
        text = f"{more_memory:.0f} MB ({more_memory / memory:.2f}x), {connections} connections"
        show(f"{site.count_runs('waiting'):,} parked", text)


def storage(postgres):
    """Storage for a run of ten times the steps"""
    sizes = []
    with production(postgres, slots=1) as site:

        def kilobytes(table, column, id):
            size = f"SELECT coalesce(sum(length(t::text)), 0) FROM {table} t WHERE {column} = %s"
            return site.db.value(size, id) / 1000

        for steps in (30, 300):
            run = site.run_to_end("stepping", {"steps": steps, "guard": True, "note": "x" * 200})
            thread = site.get(f"/runs/{run}").json()["thread"]
            ours = sum(kilobytes(f"approvals_{table}", "run_id", run) for table in _OUR_TABLES)
            theirs = sum(kilobytes(table, "thread_id", thread) for table in _LANGGRAPHS_TABLES)
            sizes.append((ours + kilobytes("approvals_run", "id", run), theirs))
    for name, short, long in zip(("Our tables", "LangGraph's tables"), *sizes, strict=True):
        show(f"{name}, 30 and 300 steps", f"{short:,.0f} and {long:,.0f} kB ({long / short:.1f}x)")
