"""Advance a run as far as it can go. Safe to call at any time, any number of times."""

import logging
import traceback
from functools import partial
from uuid import UUID

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet

from agents.loading.importing import LoadError
from agents.runtime.driver import GraphChanged, drive
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.quarantine import Quarantine
from agents.runtime.registry import agent_of
from agents.runtime.setup.runtime_context import UnfitContext, lacking
from agents.runtime.time_limit import TimeLimit, unlimited
from agents.storage.observer import UnknownNode
from agents.storage.savers import Saver
from agents.storage.threads import hold_thread, is_connected
from agents.workflows.source import WorkflowError
from approvals.core.locks import LeaseLost
from approvals.core.log_context import keep_out_of_logs, working_on
from approvals.core.runs import leases
from approvals.encryption import MissingKey
from approvals.models import Run, RunStatus
from approvals.models.compiled import compiled_once

logger = logging.getLogger(__name__)
_quarantine = Quarantine()

_DATABASE_TROUBLE = (InterfaceError, OperationalError, MissingKey)
_EXPLAIN_THEMSELVES = (
    LoadError,
    GraphChanged,
    UnfitContext,
    UnknownNode,
    WorkflowError,
    leases.CallLeftRunning,
)


def advance(run_id: UUID, time_limit: TimeLimit = unlimited) -> None:
    due = _if_due(run_id)
    while due:
        (run,) = due
        with working_on(run_id), hold_thread(run.thread) as saver:
            if saver is None:
                return
            with _quarantine.admit(leases.crashes_in_a_row(run)) as admitted:
                if not admitted:
                    return
                if turn := leases.begin(run_id):
                    try:
                        time_limit(partial(_take_turn, turn, saver), turn.lease)
                    except LeaseLost as lost:
                        logger.info("Run %s: stopping, since %s", run_id, lost)
        # A wake-up that came while the lock was held found it taken, so look once more.
        due = [run for run in _if_due(run_id) if run.status != RunStatus.RUNNING]


@compiled_once
def _if_due(run_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(pk=run_id, due_at__isnull=False).only("thread", "status", "crashes")


def _take_turn(turn: leases.Turn, saver: Saver) -> None:
    hosted = None
    keep_out_of_logs(turn.run)
    try:
        hosted = HostedGraph(agent_of(turn.run), turn, saver)
        if drive(hosted):
            leases.complete(turn.lease)
        else:
            leases.park(turn.lease)
    except LeaseLost:
        raise
    except (Exception, SystemExit) as error:
        culprits = hosted.actions_behind(error) if hosted else set()
        may_pass = (
            isinstance(error, _DATABASE_TROUBLE) and turn.run.crashes + 1 < leases.MAX_CRASHES
        )
        if not is_connected(saver) or (may_pass and not culprits):
            raise  # the database's fault, not the graph's: the sweep brings the run back
        if hosted and hosted.needs_event_loop_after(error):
            agent_of(turn.run).needs_event_loop = True
            _take_turn(leases.Turn(turn.run, turn.lease, recovering=True), saver)
            return
        logger.warning("Run %s failed with %s", turn.run.pk, type(error).__name__)
        leases.fail(
            turn.lease,
            _explain(error, hosted),
            "".join(traceback.format_exception(error)),
            culprits=culprits,
            retryable=not isinstance(error, leases.CallLeftRunning),
        )


def _explain(error: BaseException, hosted: HostedGraph | None) -> str:
    if isinstance(error, _EXPLAIN_THEMSELVES):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    if hosted and (missing := hosted.setup.missing_context):
        return f"{text}\n{lacking(missing)}"
    return text
