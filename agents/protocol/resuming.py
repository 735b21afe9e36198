"""Turn a client's resume into its account's decision."""

import re
from typing import Any

from agents.protocol.interrupts import (
    TO_CONFIRM,
    Interrupt,
    as_asked,
    interrupts_of,
    takes_decisions,
)
from agents.runtime.interrupts.formats import (
    agent_inbox,
    langchain_batched,
)
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.reviews.decisions import Ballot, NeedsConfirmation, decide
from approvals.core.reviews.permissions import why_not
from approvals.models import Review, ReviewKind, Run, User, Verdict
from approvals.values.changes import same

NO_REASON = "It was rejected without a reason."
_AN_ID = re.compile("[0-9a-f]{32}")
_SHAPE = 'Send {"decisions": [...]} with one for each call, such as {"type": "approve"}.'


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
    if takes_decisions(interrupt.reviews[0]) or (isinstance(given, dict) and "decisions" in given):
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
    if not takes_decisions(first):
        decide(first.pk, user, Ballot(Verdict.ANSWER, first.version, answer=value))
        return
    replies = value.get("decisions", [value]) if isinstance(value, dict) else value
    if not isinstance(replies, list) or len(replies) != len(interrupt.reviews):
        raise Invalid({"command.resume": _SHAPE})
    for review, reply in zip(interrupt.reviews, replies, strict=True):
        try:
            decide(review.pk, user, _ballot(review, reply))
        except NeedsConfirmation as unconfirmed:
            raise Invalid({"command.resume": TO_CONFIRM.format(unconfirmed.amount)}) from None


def _ballot(review: Review, reply: Any) -> Ballot:
    outcome = langchain_batched.outcome_in(reply) or agent_inbox.outcome_in(reply)
    if outcome is None:
        raise Invalid({"command.resume": _SHAPE})
    if outcome.verdict == "reject":
        return Ballot(Verdict.REJECT, review.version, str(outcome.content or NO_REASON))
    if outcome.verdict == "answer":
        return Ballot(Verdict.ANSWER, review.version, answer=outcome.content)
    if outcome.verdict == "edit" and outcome.tool != as_asked(review).tool:
        raise Invalid({"command.resume": "An edit can change a call's arguments, not its tool."})
    is_edited = outcome.verdict == "edit" and not same(outcome.args, as_asked(review).args)
    args, confirm = outcome.args if is_edited else None, reply.get("confirm") is True
    return Ballot(Verdict.APPROVE, review.version, args=args, confirm=confirm)
