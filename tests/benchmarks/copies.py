"""Fill big tables quickly, with copies of rows that the product itself wrote."""

from tests.benchmarks.rig import Effects

DAYS = 90
AUTOMATIC_PER_RUN = 8
_TOOL = "CASE i % 20 WHEN 0 THEN tool ELSE 'tool_' || (i % 20) END"


def make_originals(site):
    """Three real runs: one approved and ended, one automatic, and one that waits."""
    automatic = site.run_to_end("slow", {"seconds": 0})
    with Effects() as effects:
        approved = site.start_run("paying", {"port": effects.port})
        site.approve(site.wait_for_review(approved)["id"])
        site.wait_for_run(approved, "completed")
        waiting = site.start_run("paying", {"port": effects.port})
        site.wait_for_run(waiting, "waiting")
    return {"approved": approved, "automatic": automatic, "waiting": waiting}


def add_waiting_runs(db, originals, count):
    """Each with its steps, one action and an open review, all from the last ten minutes."""
    _add_runs(db, originals["waiting"], count, series=1, within="10 minutes")


def add_ended_runs(db, originals, count):
    """Each with one approved action and several automatic ones, spread over `DAYS`."""
    at = _add_runs(db, originals["approved"], count, series=2, within=f"{DAYS} days")
    reviewed = (
        f"review_id IN (SELECT id FROM approvals_review WHERE run_id = '{originals['approved']}')"
    )
    _copy(db, "decision", reviewed, count, review_id=_id(2), created_at=at)
    run = f"((i - 1) / {AUTOMATIC_PER_RUN} + 1)"
    _add_actions(
        db,
        originals["automatic"],
        count * AUTOMATIC_PER_RUN,
        series=3,
        run_id=_id(2, run),
        position="i",
        at=_time(f"{DAYS} days", count, run),
    )


def _add_runs(db, original, count, series, within):
    id, at, of_run = _id(series), _time(within, count), f"run_id = '{original}'"
    _copy(db, "run", f"id = '{original}'", count, id=id, thread=id, created_at=at)
    _copy(db, "step", of_run, count, run_id=id)
    _add_actions(db, original, count, series, run_id=id, at=at)
    deadlines = {name: f"{name} + ({at} - now())" for name in ("urgent_at", "expires_at")}
    ids = {"id": id, "run_id": id, "action_id": id}
    times = {"created_at": at, **_moved(at, "closed_at"), **deadlines}
    _copy(db, "review", f"{of_run} AND kind = 'approval'", count, tool=_TOOL, **ids, **times)
    return at


def _add_actions(db, original, count, series, at, **columns):
    columns |= {"id": _id(series), "session": columns["run_id"], "tool": _TOOL, "created_at": at}
    columns |= _moved(at, "approved_at", "ended_at")
    _copy(db, "action", f"run_id = '{original}'", count, **columns)
    subjects = f"action_id IN (SELECT id FROM approvals_action WHERE run_id = '{original}')"
    _copy(db, "subject", subjects, count, action_id=_id(series), key="md5((i / 4)::text)")


def _id(series, number="i"):
    return f"('{series:08x}' || lpad(to_hex({number}), 24, '0'))::uuid"


def _time(within, count, number="i"):
    return f"(now() - interval '{within}' * (1 - {number}::float / {count}))"


def _moved(at, *columns):
    return {name: f"{at} + ({name} - created_at)" for name in columns}


def _copy(db, model, originals, count, **changed):
    """`changed` holds SQL, in which `i` numbers the copies from 1."""
    table = f"approvals_{model}"
    described = (
        "SELECT column_name FROM information_schema.columns "
        "WHERE table_name = %s AND is_identity = 'NO'"
    )
    columns = {f'"{name}"': changed.get(name, f'"{name}"') for (name,) in db.rows(described, table)}
    with db.connection.transaction():
        db.connection.execute("SET LOCAL session_replication_role = replica")  # skips key checks
        db.connection.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
            f"FROM (SELECT * FROM {table} WHERE {originals}) original, "
            f"generate_series(1, {count}) i"
        )
