"""Open reviews for a remote thread's interrupts, and build the resume once they are decided."""

from dataclasses import dataclass, field, replace
from typing import Any

from agents.runtime.attached.server import RemoteInterrupt, Snapshot, Values
from agents.runtime.interrupts.formats import read_interrupt
from agents.runtime.interrupts.formats.base import Item, Outcome
from agents.runtime.interrupts.graph_approvals import outcomes_of, why_a_person_decides
from agents.runtime.interrupts.reviews import answer_in, has_reply
from agents.runtime.stops.breakpoints import BREAKPOINT_PREFIX, request_at_breakpoint
from agents.sdk.visits import short_hash
from approvals.core.actions import execution
from approvals.core.actions.admission import Proposal, admit
from approvals.core.locks import LockedRun
from approvals.core.policies import active_policy, any_secret_names
from approvals.core.reviews.lifecycle import ReviewRequest, open_review
from approvals.core.secrets import conceal
from approvals.models import Action, ActionStatus, Review, ReviewStatus
from approvals.policy.payloads import tier_of_payload

_STOPPED = "It stands still on its server: at a breakpoint, or after a change to its state"


@dataclass
class RemotePause:
    """All its interrupts are resumed together, so that it takes one request to keep track of."""

    run: LockedRun
    snapshot: Snapshot
    _actions: list[Action] = field(default_factory=list)
    _requests: dict[Any, ReviewRequest] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.id, self.names = self.snapshot.pause, any_secret_names(self.run.agent, active_policy())

    def resume(self) -> Values | None:
        """What to send, with its actions released. None until everything is decided and free."""
        if not self.snapshot.state.interrupts:
            return self._past_breakpoint()
        asked = {each.id: self._ask(node, each) for node, each in self.snapshot.state.interrupts}
        waits = any(action.status == ActionStatus.PENDING for action in self._actions)
        reviews = self.run.reviews.filter(checkpoint=self.id)
        is_decided = not (waits or reviews.open().exists())
        is_free = is_decided and execution.release_together(self.run, self._actions, self._requests)
        replies = {}
        for id, (format, items, found) in asked.items():
            if (outcomes := self._outcomes(items, found)) is None:
                return None
            replies[id] = format.reply(outcomes)
        return {"command": {"resume": replies}} if is_free else None

    def _ask(self, node: str, interrupt: RemoteInterrupt) -> tuple[Any, list[Item], list[Any]]:
        format, items = read_interrupt(interrupt.value, interrupt.response_schema)
        conceal(self.run, interrupt.value, self.names)
        own = {"payload": interrupt.value, "raised_by_graph": True, "node": node}
        found: list[Action | Review] = []
        for number, item in enumerate(items):
            key = self._unwithdrawn(short_hash(self.id, interrupt.id, number))
            request = replace(item.request, key=key, checkpoint=self.id, **own)
            found.append(self._action(item, request) if item.tool else self._question(request))
        return format, items, found

    def _unwithdrawn(self, key: str) -> str:
        """A thread can come back to a pause, as after a rollback. It is then asked about anew."""
        reviews = self.run.reviews.filter(status=ReviewStatus.CANCELLED)
        actions = self.run.actions.filter(status=ActionStatus.CANCELLED)
        while reviews.filter(key=key).exists() or actions.filter(scope=key).exists():
            key = short_hash(key)
        return key

    def _question(self, request: ReviewRequest) -> Review:
        if review := self.run.reviews.filter(key=request.key).first():
            return review
        tier, reasons = tier_of_payload(active_policy(), request.payload)
        request = replace(request, tier=tier, reasons=reasons)
        return open_review(self.run, request.concealed(self.run, self.names))

    def _action(self, item: Item, request: ReviewRequest) -> Action:
        assert item.tool
        request = request.concealed(self.run, self.names)
        proposal = Proposal(
            tool=item.tool,
            args=item.args or {},
            scope=request.key,
            checkpoint=self.id,
            schema=request.schema,
            needs_review=why_a_person_decides(self.run.agent, item),
        )
        action = self.run.actions.filter(scope=request.key).first()
        self._actions.append(action := action or admit(self.run, proposal, asked=request))
        self._requests[action.pk] = request
        return action

    def _outcomes(self, items: list[Item], found: list[Any]) -> list[Outcome] | None:
        if items[0].tool:
            return outcomes_of(self.run, found, items)
        if not all(map(has_reply, found)):
            return None
        return [answer_in(self.run, *pair) for pair in zip(found, items, strict=True)]

    def _past_breakpoint(self) -> Values | None:
        state, key = self.snapshot.state, self._unwithdrawn(BREAKPOINT_PREFIX + self.id)
        if not (review := self.run.reviews.filter(key=key).first()):
            request = request_at_breakpoint(state.values, before=state.next, after=[])
            request = replace(request, key=key, checkpoint=self.id, why=_STOPPED)
            review = open_review(self.run, request.concealed(self.run, self.names))
        if review.is_open:
            return None
        if review.state_edit:  # the policy's, for this verdict
            return {"command": {"update": self.run.reveal(review.state_edit)}}
        # Aegra wants this key. With an id in it, a subgraph would start again from its top.
        return {"checkpoint": {}}
