"""A turn on a run whose graph is on an attached server: read its thread, and send decisions."""

from datetime import datetime, timedelta
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from agents.loading.manifest import AgentEntry
from agents.loading.run_options import RunOptions
from agents.runtime.attached import sending
from agents.runtime.attached.pauses import RemotePause
from agents.runtime.attached.server import Server, ServerProblem, Snapshot, Values
from agents.runtime.recorder import StepMaker
from approvals import audit
from approvals.core.locks import LockedRun
from approvals.core.policies import any_secret_names
from approvals.core.runs import leases
from approvals.core.runs.control import cancel_locked, withdraw
from approvals.core.secrets import conceal
from approvals.models import (
    AttachedRequest,
    AttachedThread,
    ReviewKind,
    Run,
    RunStatus,
    Step,
)
from approvals.sql import writes
from approvals.values.changes import make_patch
from approvals.values.conversation import opening_line

MOST_DOUBLINGS = 8
MOVED_ON = "It was answered on the agent's own server, or the thread went on without it."


class RemoteFailure(Exception):
    pass


def take_attached_turn(turn: leases.Turn, entry: AgentEntry) -> bool:
    """Returns whether the run is due again at once."""
    turn.secret_names = any_secret_names(turn.run.agent, turn.policy)  # no tool is loaded here
    work = _AttachedTurn(turn, Server(entry), _thread_of(turn.run))
    try:
        work.catch_up()
    except ServerProblem as problem:
        if problem.is_lasting and work.server.is_well():
            raise RemoteFailure(str(problem)) from None
        work.note_problem(problem)
    else:
        work.stored.update(problem="", refusals=0)
    return work.goes_on and leases.park(turn)


def _thread_of(run: Run) -> AttachedThread:
    if run.attached:
        return run.attached
    if Step.objects.filter(run__thread=run.thread).exists():
        raise RemoteFailure("This conversation began here, and its agent is now on another server.")
    return AttachedThread.objects.create(id=run.thread, agent=run.agent, id_there=str(uuid4()))


class _AttachedTurn:
    def __init__(self, turn: leases.Turn, server: Server, thread: AttachedThread) -> None:
        self.turn, self.server, self.thread, self.goes_on = turn, server, thread, True
        self.stored = AttachedThread.objects.filter(pk=thread.pk)

    def look_again(self, at: datetime | None = None) -> None:
        self.stored.update(look_at=at or timezone.now())

    def note_problem(self, problem: ServerProblem) -> None:
        """Back off if the server refused. One that is unreachable is tried when it is back."""
        refusals = min(self.thread.refusals + bool(problem.status), MOST_DOUBLINGS)
        wait = timedelta(seconds=settings.HITL_ATTACHED_RETRY_SECONDS * 2 ** max(refusals - 1, 0))
        text = conceal(self.turn.run, str(problem))
        self.stored.update(problem=text, refusals=refusals, look_at=timezone.now() + wait)

    def catch_up(self) -> None:
        if not self.thread.seen:
            self.server.make_thread(self.thread.id_there)
        try:
            snapshot = self.server.snapshot(self.thread.id_there)
        except ServerProblem as problem:
            if not (problem.status == 404 and self.server.is_well()):
                raise
            snapshot = None
        with self.turn.locked() as run:
            pause, body = "", None
            if snapshot:
                self.stored.update(seen=snapshot.thread.stamp, look_at=None)
                pause, body = self._what_to_send(run, snapshot) or ("", None)
            else:
                cancel_locked(run, audit.SYSTEM, "Its thread is no longer on the agent's server.")
            request = body and AttachedRequest.objects.create(run=run, pause=pause)
            self.goes_on = run.is_live
            if run.status == RunStatus.CANCELLED:
                run.update(holder=None, due_at=None)
        if request and body:
            self.look_again()  # a server may be done so quickly that its status looks the same
            sending.send(self.turn, self.server, self.thread.id_there, request, body)

    def _what_to_send(self, run: LockedRun, snapshot: Snapshot) -> tuple[str, Values] | None:
        sent = {request.pause: request for request in AttachedRequest.objects.filter(run=run)}
        for request in [request for request in sent.values() if not request.has_arrived]:
            if not sending.settle(run, request, snapshot, self.server.given.url):
                if (until := sending.may_arrive_until(request)) > timezone.now():
                    self.look_again(at=until)
                return None
            return self._what_to_send(run, snapshot)
        needs_input = self.turn.run.input is not None and "" not in sent
        if not needs_input:
            self._close_what_is_gone(run, "" if snapshot.is_busy else snapshot.pause, set(sent))
        if snapshot.is_busy:
            if snapshot.thread.status != "busy":  # so no change of status may follow
                self.look_again()
            return None
        if needs_input:
            return "", self._opening()
        self._record(run, snapshot)
        if snapshot.pause in sent or self._ends(run, snapshot):
            return None
        self.stored.update(pause=snapshot.pause)
        resume = RemotePause(run, snapshot).resume()
        return (snapshot.pause, resume | _settings_of(snapshot)) if resume else None

    def _opening(self) -> Values:
        run = self.turn.run
        options = RunOptions.of(run)
        config = {"configurable": options.configurable}
        return {"input": run.reveal(run.input), "context": options.context, "config": config}

    def _close_what_is_gone(self, run: LockedRun, pause: str, sent: set[str]) -> None:
        """Also a decision that was made here, and had yet to be sent."""
        asked = run.reviews.exclude(kind__in=[ReviewKind.UNKNOWN_OUTCOME, ReviewKind.SPOT_CHECK])
        last = asked.values_list("checkpoint", flat=True).last()
        said = run.events.filter(kind="run.moved_on").values_list("data", flat=True).last()
        if last and last not in (pause, *sent, said and said["pause"]):
            audit.record("run.moved_on", run, pause=last)
        others = asked.exclude(checkpoint=pause), run.actions.exclude(checkpoint=pause)
        withdraw(run, *others, audit.SYSTEM, MOVED_ON)

    def _record(self, run: LockedRun, snapshot: Snapshot) -> None:
        state = snapshot.state
        steps = StepMaker(self.turn)
        checkpoint = state.checkpoint_id[:64]
        is_same = steps.last and steps.last.checkpoint == checkpoint
        if not is_same or make_patch(steps.state, state.values):
            step, _ = steps.make(checkpoint, state.values, state.next)
            writes.insert(step)
            run.secrets = self.turn.run.secrets
            if not run.title:
                run.update(title=opening_line(run.secrets.blank(state.values)))

    def _ends(self, run: LockedRun, snapshot: Snapshot) -> bool:
        state, last = snapshot.state, next(iter(snapshot.runs), None)
        if last and last.status in ("error", "timeout"):
            causes = [last.error_message, *(task.error for task in state.tasks), last.status]
            leases.fail_locked(run, f"It failed on its own server: {next(filter(None, causes))}")
        elif not (state.next or state.interrupts):
            leases.complete(run, has_open_work=True)
        elif last and (last.status, snapshot.thread.status) == ("interrupted", "idle"):
            cancel_locked(run, audit.SYSTEM, "It was cancelled on its own server.")
        return not run.is_live


def _settings_of(snapshot: Snapshot) -> Values:
    last = snapshot.runs[0]
    context, configurable = last.settings
    config = {"configurable": configurable}
    return {"assistant_id": last.assistant_id, "context": context, "config": config}
