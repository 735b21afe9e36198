"""Store each step of a run as plain JSON, so that pages never need the graph."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langgraph.types import StateSnapshot

from agents.plain_json import to_json
from approvals.models import Step
from approvals.services.locks import leased_run
from approvals.services.policies import secret_names
from approvals.services.runs import leases
from approvals.services.runs.steps import states_of
from approvals.values.changes import make_patch
from approvals.values.masking import Secrets


class StepRecorder:
    def __init__(self, turn: leases.Turn) -> None:
        self.lease, self.agent = turn.lease, turn.run.agent
        self.last: Step | None = None
        self.state: Any = {}
        for step, state in () if turn.is_first else states_of(turn.run):
            self.last, self.state = step, state

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The state can hold a secret before its tool is called, or though the call was invalid."""
        return secret_names(self.agent)

    def on_checkpoint(self, event: dict[str, Any]) -> None:
        checkpoint = event["config"]["configurable"]["checkpoint_id"]
        is_new = self.last is None or checkpoint != self.last.checkpoint
        if is_new and event["next"] != ["__start__"]:
            self._record(checkpoint, event["values"], event["next"])

    def on_stop(self, live: StateSnapshot, paused_nodes: Sequence[str]) -> None:
        """The live state also has an edit, and the writes of branches that have finished."""
        checkpoint = live.config["configurable"]["checkpoint_id"]
        unmerged = sorted({k for t in live.tasks if isinstance(t.result, dict) for k in t.result})
        if (
            self.last is None
            or (self.last.checkpoint, self.last.unmerged_keys) != (checkpoint, unmerged)
            or make_patch(self.state, to_json(live.values))
        ):
            finished = [task.name for task in live.tasks if task.result is not None]
            self._record(checkpoint, live.values, paused_nodes, unmerged, finished)
        elif self.last.next_nodes != list(paused_nodes):
            self.last.next_nodes = list(paused_nodes)
            self.last.save(update_fields=["next_nodes"])

    def _record(
        self,
        checkpoint: str,
        values: Any,
        next_nodes: Sequence[str],
        unmerged: Sequence[str] = (),
        finished: Sequence[str] = (),
    ) -> None:
        state, last = to_json(values), self.last
        ran = last.next_nodes if last and last.checkpoint != checkpoint else finished
        step = Step(
            number=last.number + 1 if last else 0,
            checkpoint=checkpoint,
            nodes=list(dict.fromkeys(path.partition("|")[0] for path in ran)),
            patch=make_patch(self.state, state),
            next_nodes=list(next_nodes),
            unmerged_keys=list(unmerged),
        )
        with leased_run(self.lease) as run:
            leases.record_step(run, step, Secrets.found_in(state, self.secret_names))
        self.last, self.state = step, state
