"""Which run a log line belongs to, and which secrets it must not show."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID

from approvals.values.masking import Secrets


@dataclass(eq=False)
class _Work:
    run_id: UUID
    secrets: frozenset[str] = frozenset()


_current: ContextVar[_Work | None] = ContextVar("hitl_work", default=None)
_in_this_process: set[_Work] = set()


@contextmanager
def working_on(run_id: UUID) -> Iterator[None]:
    work = _Work(run_id)
    token = _current.set(work)
    _in_this_process.add(work)
    try:
        yield
    finally:
        _in_this_process.discard(work)
        _current.reset(token)


def keep_out_of_logs(run_id: UUID, secrets: Secrets) -> None:
    """For as long as this process works on the run. Any thread may call it."""
    for work in _in_this_process.copy():
        if work.run_id == run_id:
            work.secrets |= secrets.spellings


def current_run_id() -> UUID | None:
    return work.run_id if (work := _current.get()) else None


def secrets_in_use() -> set[str]:
    """Those of every run in hand, since a thread that a graph starts does not know its run."""
    return {secret for work in _in_this_process.copy() for secret in work.secrets}
