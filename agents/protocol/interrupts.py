"""Show a run's open reviews as the interrupts that LangGraph's clients expect."""

import json
from collections import defaultdict
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid5

from agents.runtime.interrupts.formats import (
    agent_inbox,
    langchain_batched,
    langchain_per_call,
    question,
    read_interrupt,
)
from agents.runtime.interrupts.formats.base import Asked
from approvals.core.reviews.permissions import why_not
from approvals.core.runs.steps import state_under_review
from approvals.models import Review, ReviewKind, Run, User, Verdict
from approvals.values.conversation import conversation_in

_AT_THE_GATE = "gate"
TO_CONFIRM = 'Confirm that you approve {}: add "confirm": true to that decision, beside "type".'


@dataclass(frozen=True)
class Interrupt:
    id: str  # changes with any of its reviews, so that a resume decides only what was shown
    value: Any
    thread: UUID
    node: str
    reviews: list[Review]
    is_for_caller: bool = False

    @property
    def shown(self) -> dict[str, Any]:
        return {"value": self.value, "id": self.id}

    @property
    def task(self) -> str:
        return task_id(self.thread, self.node)


def task_id(thread: UUID, node: str) -> str:
    return str(uuid5(thread, node))


def interrupts_of(run: Run, user: User) -> list[Interrupt]:
    """Those that the user can answer come first."""
    groups: dict[Any, list[Review]] = defaultdict(list)
    for review in run.reviews.open().with_details().prefetch_related("decisions__user"):
        may_decide = not why_not(user, review) and user not in review.approvers
        groups[may_decide, _pause_of(review) if may_decide else review.pk].append(review)
    step = run.steps.only("next_nodes").last()
    nodes = [path.partition("|")[0] for path in step.next_nodes] if step else []
    found = []
    for (may_decide, pause), group in sorted(groups.items(), key=lambda each: not each[0][0]):
        reviews = _as_the_model_called(group) if pause == _AT_THE_GATE and group[1:] else group
        id = _id_of(*((review.pk, review.version) for review in reviews))
        value = _asking(reviews) if may_decide else _waiting(reviews[0])
        node = reviews[0].node.partition("|")[0] or "".join(nodes[-1:])
        found.append(Interrupt(id, value, run.thread, node, reviews, may_decide))
    if not found and (action := run.actions.filter(held=True).first()):
        value = _notice(run, f"The kill switch holds {action.tool}.") | {"tool": action.tool}
        found.append(Interrupt(_id_of(action.pk), value, run.thread, "".join(nodes[-1:]), []))
    return found


def takes_decisions(review: Review) -> bool:
    return review.kind == ReviewKind.APPROVAL or Verdict.APPROVE in review.verdicts


def format_of(review: Review) -> Any:
    is_own = review.raised_by_graph and review.kind != ReviewKind.BREAKPOINT
    return read_interrupt(review.payload, None)[0] if is_own else None


def _pause_of(review: Review) -> Any:
    """Calls that a graph asked about together stay together, and so do all that the gate holds."""
    format = format_of(review)
    if format is langchain_batched or (format is agent_inbox and isinstance(review.payload, list)):
        return json.dumps(review.payload)
    return _AT_THE_GATE if format is None and takes_decisions(review) else review.pk


def _as_the_model_called(reviews: list[Review]) -> list[Review]:
    """Parallel calls reach the gate in any order, and a client may go by the model's."""
    states = (state_under_review(review) for review in reviews if review.in_subgraph)
    messages = conversation_in(next(states, None) or state_under_review(reviews[0]))
    calls = next((message.calls for message in reversed(messages) if message.calls), ())

    def position(review: Review) -> int:
        proposed = review.action.proposed_args if review.action else {}
        alike = [
            (-_values_shared(call["args"], proposed), at)
            for at, call in enumerate(calls)
            if call["name"] == review.tool and isinstance(call["args"], dict)
        ]
        return min(alike, default=(0, len(calls)))[1]

    return sorted(reviews, key=position)


def _values_shared(called: dict[str, Any], validated: dict[str, Any]) -> int:
    """Validation adds defaults, and may have made "5" the number 5.0."""
    pairs = ((value, validated.get(name)) for name, value in called.items())
    return sum(a == b or str(a).removesuffix(".0") == str(b).removesuffix(".0") for a, b in pairs)


def _asking(reviews: list[Review]) -> Any:
    """In the graph's own format, with the arguments as they would now run."""
    first, format = reviews[0], format_of(reviews[0])
    if not takes_decisions(first):
        form = {"question": first.prompt, "choices": first.choices, "schema": first.schema}
        return first.payload if format is question else {k: v for k, v in form.items() if v}
    calls = [as_asked(review) for review in reviews]
    if format is agent_inbox and isinstance(first.payload, list):
        return [agent_inbox.ask(call) for call in calls]
    if format in (agent_inbox, langchain_per_call):
        return format.ask(calls[0])
    return langchain_batched.ask(*calls)


def as_asked(review: Review) -> Asked:
    told = [review.problem, review.prompt or review.title]
    if review.kind == ReviewKind.RERUN or review.earlier:
        told += [review.rules.title_lead, *review.reasons]
    if review.action and review.needs_confirmation:
        told.append(TO_CONFIRM.format(review.action.shown_cost))
    if review.state_edit:
        told.append(f"It also sets {json.dumps(review.state_edit, ensure_ascii=False)}.")
    args = review.args if review.args is not None else review.pending or {}
    return Asked(review.tool or review.kind, args, review.verdicts, "\n".join(filter(None, told)))


def _waiting(review: Review) -> dict[str, Any]:
    what = f"review {review.tool}" if review.tool else "look at this"
    shown = {"review_id": review.pk, "tool": review.tool or None, "args": review.args}
    # A draft is not for the requester until it has been accepted.
    hidden = {} if review.action_id else {"args": None}
    return _notice(review.run, f"Waiting for a supervisor to {what}.") | shown | hidden


def _notice(run: Run, message: str) -> dict[str, Any]:
    return {"type": "waiting_for_review", "message": message, "run_id": run.pk}


def _id_of(*parts: Any) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]
