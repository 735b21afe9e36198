"""Which run a log line belongs to, and which secrets it must not show."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from uuid import UUID

from approvals.values.context_variables import set_to
from approvals.values.secrets import Secrets

if TYPE_CHECKING:  # logging is set up before models can be imported
    from approvals.models import Run


@dataclass(eq=False)
class _Work:
    run_id: UUID
    secrets: Secrets = field(default_factory=Secrets)


_current: ContextVar[_Work | None] = ContextVar("hitl_work", default=None)
_in_this_process: set[_Work] = set()


@contextmanager
def working_on(run_id: UUID) -> Iterator[None]:
    work = _Work(run_id)
    _in_this_process.add(work)
    try:
        with set_to(_current, work):
            yield
    finally:
        _in_this_process.discard(work)


def keep_out_of_logs(run: "Run") -> None:
    """For as long as this process works on the run. Any thread may call it."""
    for work in _in_this_process.copy():
        if work.run_id == run.pk and run.secret_count:
            work.secrets = run.secrets


def current_run_id() -> UUID | None:
    return work.run_id if (work := _current.get()) else None


def secrets_in_use() -> list[Secrets]:
    """Those of every run in hand, since a thread that a graph starts does not know its run."""
    return [work.secrets for work in _in_this_process.copy()]
