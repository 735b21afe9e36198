"""Store each step of a run as plain JSON, so that pages never need the graph."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import StateSnapshot

from agents.sdk.plain_json import to_json
from agents.storage.savers import Saver
from approvals.core.runs import leases
from approvals.core.runs.steps import state_before, states_of
from approvals.core.secrets import conceal_by
from approvals.models import Step
from approvals.sql import writes
from approvals.values.changes import make_patch
from approvals.values.stored_rows import hide_patch


class StepMaker:
    def __init__(self, turn: leases.Turn) -> None:
        self.turn = turn
        self.last: Step | None = None
        self.state: Any = {}  # with its real secrets
        for step, state in () if turn.is_first else states_of(turn.run):
            self.last, self.state = step, state
        self.state = turn.run.reveal(self.state if self.last else state_before(turn.run))

    @property
    def count(self) -> int:
        return self.last.number + 1 if self.last else 0

    def make(
        self,
        checkpoint: str,
        values: Any,
        next_nodes: Sequence[str],
        unmerged: Sequence[str] = (),
        finished: Sequence[str] = (),
    ) -> tuple[Step, Any]:
        state, last = to_json(values), self.last
        ran = last.next_nodes if last and last.checkpoint != checkpoint else finished
        patch, names = make_patch(self.state, state), self.turn.secret_names
        step = Step(
            run=self.turn.run,
            number=self.count,
            checkpoint=checkpoint,
            nodes=list(dict.fromkeys(path.partition("|")[0] for path in ran)),
            patch=conceal_by(
                self.turn.run, lambda secrets: hide_patch(secrets, patch, state, names)
            ),
            next_nodes=list(next_nodes),
            unmerged_keys=list(unmerged),
        )
        return step, state


class StepRecorder(StepMaker):
    """For a graph that runs here, whose steps are saved with its checkpoints."""

    def __init__(self, turn: leases.Turn, saver: Saver) -> None:
        super().__init__(turn)
        self.saver = saver
        self.ending: dict[str, Any] | None = None  # the graph's last checkpoint, until it is stored

    def on_checkpoint(self, event: dict[str, Any]) -> None:
        checkpoint = event["config"]["configurable"]["checkpoint_id"]
        is_new = self.last is None or checkpoint != self.last.checkpoint
        self.ending = event if is_new and not event["next"] else None
        if is_new and event["next"]:
            self._store(*self.make(checkpoint, event["values"], event["next"]))
            self.saver.delete_superseded(if_many=True)

    def complete_run(self) -> None:
        """With the last step and its checkpoint, unless those are stored already."""
        steps = []
        if event := self.ending:
            steps = [
                self.make(event["config"]["configurable"]["checkpoint_id"], event["values"], [])[0]
            ]
        has_open_work = bool(self.turn.open_work)
        with self.saver.unsaved.saved_with_lock() as run:
            writes.insert(*steps)
            leases.complete(run, has_open_work=has_open_work)

    def on_stop(self, live: StateSnapshot, paused_nodes: Sequence[str]) -> None:
        """The live state also has an edit, and the writes of branches that have finished."""
        checkpoint, self.ending = live.config["configurable"]["checkpoint_id"], None
        unmerged = sorted({k for t in live.tasks if isinstance(t.result, dict) for k in t.result})
        if (
            self.last is None
            or (self.last.checkpoint, self.last.unmerged_keys) != (checkpoint, unmerged)
            or make_patch(self.state, to_json(live.values))
        ):
            finished = [task.name for task in live.tasks if task.result is not None]
            self._store(*self.make(checkpoint, live.values, paused_nodes, unmerged, finished))
        elif self.last.next_nodes != list(paused_nodes):
            with self.saver.unsaved.saved_with_writes():
                writes.update(self.last, {"next_nodes": list(paused_nodes)})

    def _store(self, step: Step, state: Any) -> None:
        if self.turn.open_work:
            with self.saver.unsaved.saved_with_lock() as run:
                leases.end_step(self.turn, run, step.checkpoint)
                writes.insert(step)
        else:
            with self.saver.unsaved.saved_with_writes():
                writes.insert(step)
        self.last, self.state = step, state
