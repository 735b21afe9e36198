"""Hold a conversation through a graph's state: its breakpoints become questions."""

from typing import Any

from langgraph.types import StateSnapshot

from agents.internals.names import WHOLE_STATE
from agents.loading.run_options import RunOptions
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops.breakpoints import BREAKPOINT_PREFIX, Breakpoint
from agents.runtime.stops.snapshots import checkpoint_of
from agents.sdk.plain_json import to_json
from agents.workflows.conversation_keys import choices_in
from approvals.core.locks import LockedRun
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.models import ReviewKind, ReviewStatus


class Conversation:
    """Does nothing for a run that is not a conversation."""

    def __init__(self, hosted: HostedGraph) -> None:
        self.hosted, self.run = hosted, hosted.turn.run
        options = RunOptions.of(self.run)
        self.keys = options.override(hosted.agent.conversation_keys)
        takes_response = {WHOLE_STATE, self.keys.response} & hosted.graph.channels.keys()
        self.is_held = bool(takes_response) and (options.interactive or hosted.agent.interactive)

    def is_over(self, live: StateSnapshot, breakpoints: list[Breakpoint]) -> bool:
        return (
            self._is_persons_turn(live, breakpoints)
            and self.keys.is_complete(live.values)
            and not self.run.reviews.open().exists()
        )

    def waits(self, live: StateSnapshot, breakpoints: list[Breakpoint]) -> bool:
        """Ask the question in the state. Its answer goes back in as a state edit."""
        if not self._is_persons_turn(live, breakpoints):
            return False
        # A question takes its breakpoint's key, so that answering it releases the breakpoint.
        key = BREAKPOINT_PREFIX + checkpoint_of(live)
        should_ask = bool(breakpoints) or not self._was_answered_this_round()
        with self.hosted.turn.locked() as run:
            review = run.reviews.filter(key=key).first()
            if review is None:
                return should_ask and self._ask(run, key, live)
            if review.status == ReviewStatus.ANSWERED:
                response = {self.keys.response: review.answer}
                review.update(state_edit=(review.state_edit or {}) | response)
            return review.kind == ReviewKind.QUESTION and review.is_open

    def next_round(self, live: StateSnapshot) -> dict[str, Any] | None:
        """The input that starts a graph again, if it has ended before the conversation has."""
        if not self.is_held or live.tasks or not self._was_answered_this_round():
            return None
        return dict(live.values) if WHOLE_STATE in self.hosted.graph.channels else {}

    def _is_persons_turn(self, live: StateSnapshot, breakpoints: list[Breakpoint]) -> bool:
        if not self.is_held or live.interrupts or not isinstance(live.values, dict):
            return False
        if not breakpoints:
            return not live.tasks
        # Where the policy gives a breakpoint verdicts, it is an approval and stays one.
        is_approval = active_policy().agent(self.run.agent).breakpoint is not None
        return not is_approval and all(stop.snapshot is live for stop in breakpoints)

    def _ask(self, run: LockedRun, key: str, live: StateSnapshot) -> bool:
        state = to_json(live.values)
        question, choices = self.keys.question_in(state), choices_in(state)
        if not question:
            return False
        request = ReviewRequest(
            kind=ReviewKind.QUESTION,
            key=key,
            checkpoint=checkpoint_of(live),
            prompt=question,
            payload={"question": question} | self.keys.displayed(state),
            choices=choices,
            schema=None if choices else self._response_schema(),
        )
        open_review(run, request.concealed(run))
        return True

    def _response_schema(self) -> dict[str, Any]:
        declared = self.hosted.agent.state_schema.get("properties", {}).get(self.keys.response, {})
        kind = declared.get("type")
        return {"type": kind if kind in ("integer", "number", "boolean") else "string"}

    def _was_answered_this_round(self) -> bool:
        inputs = self.hosted.saver.list(
            {"configurable": {"thread_id": str(self.run.thread), "checkpoint_ns": ""}},
            filter={"source": "input"},
            limit=1,
        )
        (began,) = [saved.checkpoint["id"] for saved in inputs]
        return self.run.reviews.filter(
            key__startswith=BREAKPOINT_PREFIX, status=ReviewStatus.ANSWERED, checkpoint__gt=began
        ).exists()
