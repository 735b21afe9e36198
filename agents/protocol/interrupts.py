"""A run's open reviews as LangGraph's interrupts, and a resume as decisions on them."""

import json
import re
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
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.reviews.decisions import Ballot, NeedsConfirmation, decide
from approvals.core.reviews.permissions import why_not
from approvals.core.runs.steps import state_under_review
from approvals.models import Review, ReviewKind, Run, User, Verdict
from approvals.values.changes import same
from approvals.values.conversation import conversation_in

NO_REASON = "It was rejected without a reason."
_AT_THE_GATE = "gate"
_AN_ID = re.compile("[0-9a-f]{32}")
_TO_CONFIRM = 'Confirm that you approve {}: add "confirm": true to that decision, beside "type".'
_SHAPE = 'Send {"decisions": [...]} with one for each call, such as {"type": "approve"}.'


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


def resume(run: Run, user: User, given: Any, *, names_checkpoint: bool) -> None:
    """Call in a transaction, so that all of its decisions are taken or none."""
    waiting = interrupts_of(run, user)
    if waiting and not waiting[0].reviews:
        raise Conflict(f"{waiting[0].value['message']} Join the run, which goes on by itself.")
    if isinstance(given, dict) and given and all(map(_AN_ID.fullmatch, given)):
        by_id = {each.id: each for each in waiting}
        if gone := given.keys() - by_id.keys():
            raise Conflict(f"The interrupt {min(gone)} has been decided, or has changed.")
        for id, value in given.items():
            _decide(by_id[id], user, value)
        return
    interrupt = _only_one(waiting, user)
    # A repeated approval must not be taken for the answer to a question, either.
    if _takes_decisions(interrupt.reviews[0]) or (isinstance(given, dict) and "decisions" in given):
        _check_it_was_seen(run, interrupt, names_checkpoint=names_checkpoint)
    _decide(interrupt, user, given)


def pass_breakpoint(run: Run, user: User, *, names_checkpoint: bool) -> None:
    """What a run without input or command means."""
    stops = run.reviews.open().filter(kind=ReviewKind.BREAKPOINT).count()
    if not stops:
        raise Invalid({"input": "The run is not at a breakpoint. Send input, or command.resume."})
    approvals = {"decisions": [{"type": "approve"}] * stops}
    resume(run, user, approvals, names_checkpoint=names_checkpoint)


def _only_one(waiting: list[Interrupt], user: User) -> Interrupt:
    own = [each for each in waiting if each.is_for_caller] or waiting
    if not own:
        raise Conflict("The thread has no interrupt to resume.")
    _check_may_decide(own[0], user)
    if len(own) > 1:
        raise Invalid({"command.resume": "Several interrupts wait. Send {id: value} for each."})
    return own[0]


def _check_may_decide(interrupt: Interrupt, user: User) -> None:
    if refusal := why_not(user, interrupt.reviews[0], Verdict.REJECT):
        raise Forbidden(f"{refusal} The run waits for a supervisor. Join it to see the rest.")


def _check_it_was_seen(run: Run, interrupt: Interrupt, *, names_checkpoint: bool) -> None:
    """An approval that names nothing could be a repeat, or meant for a call that has since gone."""
    earlier = run.reviews.filter(closed_at__isnull=False).exclude(kind=ReviewKind.QUESTION)
    earlier = earlier.exclude(kind=ReviewKind.SPOT_CHECK)
    if names_checkpoint:
        earlier = earlier.filter(checkpoint=interrupt.reviews[0].checkpoint)
    if any(review.version > 1 for review in interrupt.reviews) or earlier.exists():
        raise Conflict(
            "This run has had another decision, so say which interrupt is meant. "
            "Send command.resume as {id: value}, with the id that the interrupt has."
        )


def _decide(interrupt: Interrupt, user: User, value: Any) -> None:
    _check_may_decide(interrupt, user)
    first = interrupt.reviews[0]
    if not _takes_decisions(first):
        decide(first.pk, user, Ballot(Verdict.ANSWER, first.version, answer=value))
        return
    replies = value.get("decisions", [value]) if isinstance(value, dict) else value
    if not isinstance(replies, list) or len(replies) != len(interrupt.reviews):
        raise Invalid({"command.resume": _SHAPE})
    for review, reply in zip(interrupt.reviews, replies, strict=True):
        try:
            decide(review.pk, user, _ballot(review, reply))
        except NeedsConfirmation as unconfirmed:
            raise Invalid({"command.resume": _TO_CONFIRM.format(unconfirmed.amount)}) from None


def _ballot(review: Review, reply: Any) -> Ballot:
    outcome = langchain_batched.outcome_in(reply) or agent_inbox.outcome_in(reply)
    if outcome is None:
        raise Invalid({"command.resume": _SHAPE})
    if outcome.verdict == "reject":
        return Ballot(Verdict.REJECT, review.version, str(outcome.content or NO_REASON))
    if outcome.verdict == "answer":
        return Ballot(Verdict.ANSWER, review.version, answer=outcome.content)
    if outcome.verdict == "edit" and outcome.tool != _asked(review).tool:
        raise Invalid({"command.resume": "An edit can change a call's arguments, not its tool."})
    is_edited = outcome.verdict == "edit" and not same(outcome.args, _asked(review).args)
    args, confirm = outcome.args if is_edited else None, reply.get("confirm") is True
    return Ballot(Verdict.APPROVE, review.version, args=args, confirm=confirm)


def _takes_decisions(review: Review) -> bool:
    return review.kind == ReviewKind.APPROVAL or Verdict.APPROVE in review.verdicts


def _format_of(review: Review) -> Any:
    is_own = review.raised_by_graph and review.kind != ReviewKind.BREAKPOINT
    return read_interrupt(review.payload, None)[0] if is_own else None


def _pause_of(review: Review) -> Any:
    """Calls that a graph asked about together stay together, and so do all that the gate holds."""
    format = _format_of(review)
    if format is langchain_batched or (format is agent_inbox and isinstance(review.payload, list)):
        return json.dumps(review.payload)
    return _AT_THE_GATE if format is None and _takes_decisions(review) else review.pk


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
    first, format = reviews[0], _format_of(reviews[0])
    if not _takes_decisions(first):
        form = {"question": first.prompt, "choices": first.choices, "schema": first.schema}
        return first.payload if format is question else {k: v for k, v in form.items() if v}
    calls = [_asked(review) for review in reviews]
    if format is agent_inbox and isinstance(first.payload, list):
        return [agent_inbox.ask(call) for call in calls]
    if format in (agent_inbox, langchain_per_call):
        return format.ask(calls[0])
    return langchain_batched.ask(*calls)


def _asked(review: Review) -> Asked:
    told = [review.problem, review.prompt or review.title]
    if review.kind == ReviewKind.RERUN or review.earlier:
        told += [review.rules.title_lead, *review.reasons]
    if review.action and review.needs_confirmation:
        told.append(_TO_CONFIRM.format(review.action.shown_cost))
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
