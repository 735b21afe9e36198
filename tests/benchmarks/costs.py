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
UNSEALED, EVENTS_A_CYCLE = 400_000, 11
PARKED, REALLY_PARKED = 10_000, 2_000
# Without BEGIN, COMMIT and PostgreSQL's own checks of foreign keys.
_QUERIES = "query ~* '^(select|with|insert|update|delete)' AND query !~ 'KEY SHARE'"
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

        def statements(guard):
            before = site.db.statements(only=_QUERIES)
            in_product(STEPS, guard)
            return site.db.statements(only=_QUERIES) - before

        queries = (statements(True) - statements(False)) / STEPS
        rounds = []
        for _ in range(ROUNDS):
            shortest, plain = in_product(1, False), in_product(STEPS + 1, False)
            guarded = in_product(STEPS + 1, True)
            alone = in_langgraph(STEPS + 1) - in_langgraph(1)
            rounds.append(
                ((guarded - plain) / (STEPS + 1), (plain - shortest) / STEPS, alone / STEPS)
            )
    guarding, step, bare_step = (1000 * median(seconds) for seconds in zip(*rounds, strict=True))
    show("Guarding a call adds", f"{guarding:.1f} ms, {queries:.1f} queries")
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
                "AND starts_with(application_name, 'hitl-holder-')"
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
    """Storage for ten times the messages, checkpoints included"""
    with production(postgres) as site:

        def in_one_run(messages):
            return site.run_to_end("chatting", {"steps": messages})

        def in_follow_ups(messages):
            more = {}
            for _ in range(messages // 2):
                run = site.start_run("replying", {"messages": [["user", "x" * 200]]}, **more)
                more["thread"] = site.wait_for_run(run, "completed")["thread"]
            return run

        def kilobytes(run):
            thread = site.get(f"/runs/{run}").json()["thread"]
            runs = f"IN (SELECT id FROM approvals_run WHERE thread = '{thread}')"
            rows = [f"approvals_{table} t WHERE run_id {runs}" for table in _OUR_TABLES]
            rows += [f"{table} t WHERE thread_id = '{thread}'" for table in _LANGGRAPHS_TABLES]
            rows += [f"approvals_run t WHERE id {runs}"]
            size = "SELECT coalesce(sum(length(t::text)), 0) FROM {}"
            return sum(site.db.value(size.format(each)) for each in rows) / 1000

        for name, converse in {"One run": in_one_run, "A run a message": in_follow_ups}.items():
            short, long = (kilobytes(converse(messages)) for messages in (50, 500))
            show(f"{name}, 50 and 500", f"{short:,.0f} and {long:,.0f} kB ({long / short:.1f}x)")


def replays(postgres):
    """Many reviews in one step"""
    with Effects() as effects, production(postgres) as site:
        worker = site.processes[-1]

        def approve_one():
            before = site.db.statements()
            seconds = seconds_of(lambda: (site.approve(site.open_review_ids()[0]), site.settle()))
            return seconds, site.db.statements() - before

        for calls in (20, 200):
            before = cpu_seconds(worker)
            site.start_run("paying_each", {"steps": calls, "port": effects.port})
            site.settle()
            statements = [approve_one()[1] for _ in range(calls)][-10:]
            text = f"{cpu_seconds(worker) - before:.1f} s of CPU, then {min(statements)} statements"
            show(f"{calls} reviewed calls in one node", text)
        for pauses in (50, 500):
            run = site.start_run("paying_side_by_side", {"steps": pauses, "port": effects.port})
            site.settle()
            seconds, statements = zip(*(approve_one() for _ in range(5)), strict=True)
            show(
                f"One approval among {pauses} pauses",
                f"{median(seconds):.2f} s, {min(statements)} statements",
            )
            site.post(f"/runs/{run}/cancel")


def sealing(postgres):
    """The audit log's sealing, with the sweep's pauses"""
    with production(postgres) as site:
        site.run_to_end("slow", {"seconds": 0})
        site.db.connection.execute(
            "INSERT INTO approvals_auditevent (at, kind, actor, data, digest, link) "
            "SELECT now(), 'run.started', 'system', '{}', md5(i::text) || md5(i::text), '' "
            f"FROM generate_series(1, {UNSEALED}) i"
        )
        seconds = seconds_of(site.db.wait_for_none, "approvals_auditevent WHERE position IS NULL")
    rate = UNSEALED / seconds
    show("Events a second", f"{rate:,.0f}, which is {rate / EVENTS_A_CYCLE:,.0f} cycles")
