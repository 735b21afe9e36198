"""Advance a run as far as it can go. Safe to call at any time, any number of times."""

import logging
import traceback
from contextlib import suppress
from functools import partial
from uuid import UUID

from django.db import InterfaceError, OperationalError

from agents.event_loop import LoopBlocked, leaving_by
from agents.loading.importing import LoadError
from agents.runtime.attached.turns import RemoteFailure, take_attached_turn
from agents.runtime.driver import GraphChanged, drive
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.registry import OnAnotherServer, agent_of
from agents.runtime.setup.runtime_context import UnfitContext, lacking
from agents.storage.history import CheckpointGone
from agents.storage.observer import UnknownNode
from agents.workflows.source import WorkflowError
from approvals.core.locks import LeaseLost
from approvals.core.log_context import keep_out_of_logs, working_on
from approvals.core.runs import leases
from approvals.core.runs.streams import StreamWriter
from approvals.encryption import MissingKey

logger = logging.getLogger(__name__)
_DATABASE_TROUBLE = (InterfaceError, OperationalError, MissingKey)
_EXPLAIN_THEMSELVES = (
    LoadError,
    CheckpointGone,
    RemoteFailure,
    GraphChanged,
    UnfitContext,
    UnknownNode,
    WorkflowError,
    leases.CallLeftRunning,
)


def advance(run_id: UUID, holder: UUID) -> None:
    with working_on(run_id):
        while (turn := leases.begin(run_id, holder)) and take_turn(turn):
            pass


def take_turn(turn: leases.Turn) -> bool:
    """Returns whether the run is due again at once."""
    keep_out_of_logs(turn.run)
    try:
        with leaving_by(partial(leases.let_go_unless_in_a_tool, turn.lease)):
            return _drive_or_fail(turn, StreamWriter(turn.lease))
    except (LeaseLost, LoopBlocked) as cause:
        logger.warning("Run %s: stopping, since %s", turn.run.pk, cause)
        leases.let_go(turn.lease)
        return True
    except BaseException:
        with suppress(*_DATABASE_TROUBLE):  # a worker tries again by itself
            leases.let_go(turn.lease)
        raise


def _drive_or_fail(turn: leases.Turn, stream: StreamWriter) -> bool:
    hosted = None
    try:
        try:
            agent = agent_of(turn.run)
        except OnAnotherServer as attached:
            return take_attached_turn(turn, attached.entry)
        hosted = HostedGraph(agent, turn, stream)
        is_finished = drive(hosted)
        stream.close()
        hosted.saver.delete_superseded()
        if not is_finished:
            hosted.saver.unsaved.save()
            return leases.park(turn)
        hosted.recorder.complete_run()
    except LeaseLost:
        raise
    except (Exception, SystemExit) as error:
        culprits = hosted.actions_behind(error) if hosted else set()
        may_pass = (
            isinstance(error, _DATABASE_TROUBLE) and turn.run.crashes + 1 < leases.MAX_CRASHES
        )
        if may_pass and not culprits:
            raise  # the database's fault, not the graph's: the run is taken up again
        if hosted and hosted.needs_event_loop_after(error):
            agent_of(turn.run).needs_event_loop = True
            turn.is_first = turn.was_parked = False
            return _drive_or_fail(turn, stream)
        stream.close()
        logger.warning("Run %s failed with %s", turn.run.pk, type(error).__name__)
        leases.fail(
            turn.lease,
            _explain(error, hosted),
            "".join(traceback.format_exception(error)),
            culprits=culprits,
            retryable=not isinstance(error, leases.CallLeftRunning),
        )
    return False


def _explain(error: BaseException, hosted: HostedGraph | None) -> str:
    if isinstance(error, _EXPLAIN_THEMSELVES):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    if hosted and (missing := hosted.setup.missing_context):
        return f"{text}\n{lacking(missing)}"
    return text
