"""SIGKILL the process at the Nth point of a run, where N is `die_at` in the run's input.

A point follows each database commit and checkpoint write, and lies on both sides of each effect.
At every fourth, an embedded server is killed along with its runner, unless that would take one of
a run's last two tries: five deaths in a row stop a run, as they should.
"""

import os
import signal
import sqlite3
from contextlib import closing, suppress
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from importlib import import_module

import books
from django.conf import settings
from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from approvals.core.runs.leases import MAX_CRASHES
from approvals.models import Run

_input = ContextVar("input", default=None)


def point(name):
    if not (input := _input.get()) or "die_at" not in input:
        return
    # A file's length keeps the count, across threads and from one process to the next.
    with (books.FOLDER / f"{input['case']}.points").open("ab", buffering=0) as count:
        count.write(b"!" if name == "after an effect" else b".")
        reached = count.tell()
    if reached == input["die_at"]:
        books.write(input["case"], "killed", name)
        server = os.environ.get("RESTARTED_SERVER")
        if server and reached % 4 == 0 and not _has_a_run_on_its_last_tries():
            os.kill(int(server), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)


def _has_a_run_on_its_last_tries():
    # Django's connection would pass a point of its own.
    with closing(sqlite3.connect(settings.DATABASES["default"]["NAME"])) as database:
        asked = "SELECT 1 FROM approvals_run WHERE due_at IS NOT NULL AND crashes >= ?"
        return bool(database.execute(asked, [MAX_CRASHES - 2]).fetchone())


def _point_after(owner, method, name, when=lambda *_: True):
    original = getattr(owner, method)

    @wraps(original)
    def wrapper(*args, **kwargs):
        result = original(*args, **kwargs)
        if when(*args):
            point(name)
        return result

    setattr(owner, method, wrapper)


def _commits_itself(cursor, sql, *_):
    return not cursor.db.in_atomic_block and sql.startswith(("WITH", "INSERT", "UPDATE", "DELETE"))


@cache
def install():
    runner, host, savers = map(
        import_module, ("hitl_site.worker.runner", "agents.sdk.host", "agents.storage.savers")
    )
    work_on = runner.work_on

    def work_with_input(run_id, *args):
        with suppress(Error):  # in a storm, which needs no points
            _input.set(Run.objects.values_list("input", flat=True).get(pk=run_id))
        work_on(run_id, *args)

    class HostThread(host.ThreadPoolExecutor):
        def submit(self, *job):
            return super().submit(copy_context().run, *job)

    runner.work_on = work_with_input
    host.ThreadPoolExecutor, host.Context = HostThread, copy_context
    _point_after(BaseDatabaseWrapper, "commit", "commit")
    _point_after(CursorWrapper, "execute", "commit", when=_commits_itself)
    _point_after(savers.Saver, "put", "checkpoint")
    _point_after(savers.Saver, "put_writes", "task writes")
    _point_after(savers.UnsavedRows, "_write", "checkpoint", when=lambda rows: rows.is_sqlite)
