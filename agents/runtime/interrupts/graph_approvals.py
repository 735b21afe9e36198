"""Tool calls that a graph asks to have approved, in LangChain's format or Agent Inbox's."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import zip_longest
from typing import Any
from uuid import UUID, uuid4

from django.utils.functional import cached_property

from agents.runtime.gate.journal import Journal
from agents.runtime.gate.left_out import LeftOut
from agents.runtime.gate.tool_calls import has_edit_on_its_way, key_of
from agents.runtime.interrupts.formats.base import Item, Outcome
from agents.sdk.call_identity.digests import Entry, Identity, Particulars
from agents.sdk.host import AskedCall, CallSite, GraphApproval, Interruption
from agents.sdk.visits import Pause
from approvals import audit
from approvals.core.actions import execution
from approvals.core.actions.admission import Proposal, admit
from approvals.core.locks import LockedRun
from approvals.core.policies import active_policy
from approvals.core.reviews.lifecycle import ReviewRequest
from approvals.core.runs.control import cancel_locked
from approvals.models import Action, ActionStatus, Decision, Review, Run, Tool, Verdict
from approvals.models.actions import REFUSED, SETBACKS
from approvals.policy.facts import Call, Declaration

Lock = Callable[[], LockedRun]  # locks the run, the first time that it is called

_ASKED_FOR = "The agent's own code asks for this approval"


class GraphApprovals:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._requests: dict[UUID, ReviewRequest] = {}  # how each action's review would be put

    def propose(
        self, lock: Lock, asked: Interruption, items: list[Item], scopes: Collection[str]
    ) -> list[Action]:
        """Every item is matched before any is proposed, so that none looks left out."""
        calls = zip_longest(items, asked.calls)
        asks = [_Ask(self.journal, lock, asked.site, item, call) for item, call in calls]
        entries = [ask.match(scopes) for ask in asks]
        if all(map(_Ask.still_waits, asks, entries)):
            raise Pause.until(*(entry.id for entry in entries if entry))
        # Retry middleware further out makes LangChain's own ask about one call again.
        found = [
            ask.action_of(entry, self._by_model_call.get(ask.call.name))
            for ask, entry in zip(asks, entries, strict=True)
        ]
        actions = [action or ask.propose() for ask, action in zip(asks, found, strict=True)]
        self._requests |= {a.pk: ask.request for ask, a in zip(asks, actions, strict=True)}
        self._by_model_call.update({a.model_call: a.pk for a in actions if a.model_call})
        return actions

    def outcomes(
        self, run: LockedRun, actions: list[Action], items: list[Item], reviews: list[Review]
    ) -> list[Outcome] | None:
        """None until every call is decided and free to go, or if the run has been stopped."""
        # The gate has those whose tools have begun, and any review that they have had since.
        undelivered = [action for action in actions if not action.identity.get("executes")]
        own = [review for review in reviews if review.action_id in {a.pk for a in undelivered}]
        self.journal.turn.found.setbacks |= any(action.status in SETBACKS for action in actions)
        waits = any(action.status == ActionStatus.PENDING for action in undelivered)
        is_decided = not (waits or any(r.is_open or has_edit_on_its_way(r) for r in own))
        is_free = is_decided and execution.release_together(run, undelivered, self._requests)
        outcomes = outcomes_of(run, actions, items)
        if outcomes is None or not is_free:
            return None
        for action in undelivered:
            self.journal.mark_delivered(action)
        return outcomes

    def find(self, names: Collection[str]) -> GraphApproval | None:
        """The approval of a model's call, as its tool is about to execute."""
        ids = [self._by_model_call[name] for name in names if name in self._by_model_call]
        if not ids:
            return None
        action = Action.objects.only("identity").get(pk=ids[0])
        # Each of them, since the graph keeps the first when a validator has a review reopened.
        edits = Decision.objects.filter(review__action=action, verdict=Verdict.EDIT).only("after")
        edits = edits if action.identity.get("validated") else edits.none()
        return GraphApproval(
            action.pk, self.journal.turn.run.reveal([edit.after["args"] for edit in edits])
        )

    def any_refused(self, ids: Collection[str]) -> bool:
        """The middleware's calls meet their verdicts where they execute, asked again or not."""
        return Action.objects.filter(
            pk__in=ids, status=ActionStatus.REJECTED, model_call=""
        ).exists()

    @cached_property
    def _by_model_call(self) -> dict[str, UUID]:
        if self.journal.resumed_at() is None:
            return {}
        asked = Action.objects.filter(run=self.journal.lease.run_id).exclude(model_call="")
        return dict(asked.order_by("created_at").values_list("model_call", "pk"))


class _Ask:
    """One call in a pause."""

    def __init__(
        self, journal: Journal, lock: Lock, site: CallSite, item: Item, call: AskedCall | None
    ) -> None:
        assert item.tool
        self.journal, self.lock, self.site, self.run = journal, lock, site, journal.turn.run
        self.item, self.tool, self.call = item, item.tool, call or AskedCall("")
        is_validated = self.call.args is not None
        self.args: Any = self.call.args if is_validated else item.args
        # The middleware's description follows from the call. Another's may say who it is for.
        shown = {"args": self.args, "description": item.request.prompt}
        particulars = Particulars(shown, source=item.args if call else None)
        id = str(uuid4())
        identity = journal.identity(site, f"approval:{self.tool}", particulars, id)
        self.new = Entry(id, replace(identity, validated=is_validated), self.args, is_action=True)

    def match(self, scopes: Collection[str]) -> Entry | None:
        keys = key_of(self.run.agent, self.tool, self._declared)
        return self.journal.find(
            self.site, self.new.identity, self.args, scopes=scopes, key_of=keys
        )

    def still_waits(self, entry: Entry | None) -> bool:
        if not (entry and entry.identity.path):
            return False
        action = self.journal.as_loaded.unchanged_action(entry.id)
        return bool(action and (action.status, action.model_call) == ("pending", self.call.name))

    def action_of(self, entry: Entry | None, known: UUID | None) -> Action | None:
        if not (id := entry.id if entry else known):
            return None
        action = self.lock().actions.get(pk=id)
        if entry:
            self.journal.give_path(action, entry, self.new.identity)
        elif not self._is_asked_again(action):
            return None
        if action.model_call != self.call.name:
            action.update(model_call=self.call.name)
        return action

    def _is_asked_again(self, action: Action) -> bool:
        identity = Identity(**action.identity)
        is_of_this_task = identity.path[-1][0].startswith(self.site.visit.task)
        return is_of_this_task and identity.looks_like(self.new.identity)

    def propose(self) -> Action:
        visit, run = self.site.visit, self.lock()
        proposal = Proposal(
            id=UUID(self.new.id),
            tool=self.tool,
            args=self.args,
            scope=self.new.id,
            checkpoint=visit.checkpoint,
            schema=self.request.schema,
            declared=self._declared,
            in_subgraph=visit.in_subgraph,
            identity=self.new.identity.to_json(),
            model_call=self.call.name,
            needs_review=why_a_person_decides(self.run.agent, self.item),
            earlier=LeftOut(self.journal, self.site, self.new).for_review(run),
        )
        action = admit(run, proposal, asked=self.request)
        self.journal.add(self.site, self.journal.entry_of(action))
        return action

    @cached_property
    def request(self) -> ReviewRequest:
        schema = self.call.schema or self.item.request.schema or self._known.schema or None
        request = replace(self.item.request, schema=schema, in_subgraph=self.site.visit.in_subgraph)
        call = Call(self.tool, {}, self.run.agent, declared=self._declared)
        return request.concealed(self.lock(), self.journal.turn.policy.secret_arguments(call))

    @property
    def _declared(self) -> Declaration | None:
        return self.call.declared or self._known.declaration

    @cached_property
    def _known(self) -> Tool:
        if known := self.journal.turn.tools.get(self.tool):
            return known
        return Tool.objects.filter(agent=self.run.agent, name=self.tool).first() or Tool()


def why_a_person_decides(agent: str, item: Item) -> str:
    """Empty if the policy may."""
    may_pass = active_policy().agent(agent).policy_decides and "approve" in item.allowed
    return "" if may_pass else _ASKED_FOR


def outcomes_of(run: LockedRun, actions: list[Action], items: list[Item]) -> list[Outcome] | None:
    """None if the run had to be stopped."""
    outcomes = []
    for action, item in zip(actions, items, strict=True):
        if (outcome := _outcome(run, action, item)) is None:
            cause = f"{action.tool} did not run, and the agent's code takes no refusal."
            cancel_locked(run, audit.SYSTEM, f"{cause} {action.reason or action.result}")
            return None
        outcomes.append(outcome)
    return outcomes


def _outcome(run: Run, action: Action, item: Item) -> Outcome | None:
    """None where the call must not run, and the graph allows no reply that says so."""
    executes = (action.identity or {}).get("executes")
    if executes or action.status not in (*REFUSED, ActionStatus.ANSWERED):
        is_edited = action.was_edited and "edit" in item.allowed
        return Outcome("edit" if is_edited else "approve", action.tool, run.reveal(action.args))
    if action.status == ActionStatus.ANSWERED and "answer" in item.allowed:
        return Outcome("answer", action.tool, content=run.reveal(action.result))
    if "reject" in item.allowed:
        return Outcome("reject", action.tool, content=run.reveal(action.reason or action.result))
    return None
