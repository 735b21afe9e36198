"""Work a run in this process, and decide its reviews, until it ends or must be left parked."""

import time
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any
from uuid import UUID

from agents.runtime.stops.breakpoints import BREAKPOINT_PREFIX
from agents.runtime.turns import advance
from agents.terminal.keyboard import Keyboard, NoAnswer
from agents.terminal.prompts import Prompts
from agents.terminal.report import Report
from approvals.core.actions.opinion_endings import end_overdue_opinions
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.reviews.decisions import Ballot, NeedsConfirmation, decide
from approvals.core.reviews.permissions import why_not
from approvals.insights.second_opinion.asking import get_opinion
from approvals.models import Opinion, Review, ReviewKind, RunStatus, User, Verdict

_WAIT_FOR_WORKER_SECONDS = 0.2


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    USAGE = 2
    PARKED = 3


@dataclass(frozen=True)
class Update:
    """`resume --input`. It is meant for the pause that the run was at, and never a later one."""

    state: dict[str, Any]
    checkpoint: str


@dataclass
class Session:
    report: Report
    keyboard: Keyboard
    user: User
    holder: UUID
    auto_continue: bool = False
    reads_piped_answers: bool = False
    update: Update | None = None

    def __post_init__(self) -> None:
        self.run, self.screen = self.report.run, self.report.screen
        self.prompts = Prompts(self.keyboard)

    def attend(self) -> Exit:
        self.report.begun()
        try:
            while self._work() == RunStatus.WAITING:
                self._decide_next()
        except (NoAnswer, KeyboardInterrupt) as stop:
            self._warn_of_unused_update()
            self.report.parked(str(stop) or "Interrupted.")
            return Exit.PARKED
        self._warn_of_unused_update()
        self.report.ended()
        return Exit.COMPLETED if self.run.status == RunStatus.COMPLETED else Exit.FAILED

    def _work(self) -> str:
        """Until the run waits or has ended, whether this process holds it or a worker does."""
        if any(review.is_overdue for review in Review.objects.open().filter(run=self.run)):
            pass_deadlines()  # with no server, there is no sweep
        with self.report.steps_as_they_come(), self.screen.agent_prints_aside():
            while True:
                advance(self.run.pk, self.holder)
                self.run.refresh_from_db()
                is_read = self.run.status == RunStatus.WAITING and self._awaits_opinions()
                if not is_read and self.run.status not in (RunStatus.QUEUED, RunStatus.RUNNING):
                    return self.run.status
                time.sleep(_WAIT_FOR_WORKER_SECONDS)

    def _awaits_opinions(self) -> bool:
        """Asks for them too, since there may be no worker."""
        unended = {"is_awaited": True, "ends_by__isnull": False}
        awaited = Opinion.objects.filter(action__run=self.run, **unended)
        ids = list(awaited.values_list("pk", flat=True))
        for pk in ids:
            get_opinion(pk)
        end_overdue_opinions(awaited)
        return bool(ids)

    def _decide_next(self) -> None:
        reviews = list(Review.objects.open().filter(run=self.run).with_details())
        if not reviews:
            if self.run.actions.filter(held=True).exists():
                raise NoAnswer("The kill switch is holding an approved action.")
            self.run.refresh_from_db()
            if self.run.status == RunStatus.WAITING:
                raise NoAnswer("The run waits, though none of its reviews is open.")
            return
        obstacles = [self._obstacle_to(review) for review in reviews]
        if all(obstacles):
            for review in reviews:
                self.report.review(review)
            raise NoAnswer("\n".join(dict.fromkeys(filter(None, obstacles))))
        review = reviews[obstacles.index(None)]
        self.report.review(review)
        try:
            self._decide(review)
        except Conflict as conflict:  # someone else was first, or the deadline was
            self.screen.warn(str(conflict))
        except Forbidden as refusal:
            raise NoAnswer(str(refusal)) from None

    def _obstacle_to(self, review: Review) -> str | None:
        if refusal := why_not(self.user, review):
            return refusal
        if self._ballot_from_flags(review) or self._can_prompt(review):
            return None
        if review.kind == ReviewKind.QUESTION:
            return "A question needs an answer. To pipe one in, add --interactive."
        if review.kind == ReviewKind.BREAKPOINT and not (review.state_on_verdict or review.problem):
            if self.reads_piped_answers:
                return f"There is no question under {', '.join(self.report.keys.question)}."
            return "A breakpoint needs a person, or --auto-continue."
        return "A person must decide this, at a terminal or in the dashboard."

    def _can_prompt(self, review: Review) -> bool:
        if self.keyboard.is_terminal:
            return self.screen.format != "stream"
        return self.reads_piped_answers and review.kind == ReviewKind.QUESTION

    def _ballot_from_flags(self, review: Review) -> Ballot | None:
        state, response = self._state_for(review), self.report.keys.response
        if review.kind == ReviewKind.QUESTION and review.key.startswith(BREAKPOINT_PREFIX):
            if state and response in state:
                return Ballot(Verdict.ANSWER, review.version, answer=state[response])
        elif review.kind == ReviewKind.BREAKPOINT:
            if state is not None:
                return Ballot(Verdict.APPROVE, review.version)
            # One that the policy gives verdicts is an approval, and a refused edit needs a look.
            if self.auto_continue and not (review.state_on_verdict or review.problem):
                return Ballot(Verdict.APPROVE, review.version, "Passed by --auto-continue.")
        return None

    def _decide(self, review: Review) -> None:
        if ballot := self._ballot_from_flags(review):
            self._cast(review, ballot)  # if this is Invalid, so is the command line
            return
        while True:
            try:
                self._cast(review, self.prompts.ballot_for(review))
                return
            except Invalid as invalid:
                self.screen.warn(str(invalid))

    def _cast(self, review: Review, ballot: Ballot) -> None:
        given = None if ballot.verdict == Verdict.REJECT else self._state_for(review)
        if given:
            ballot = replace(ballot, state=given | (ballot.state or {}))
        try:
            decided = decide(review.pk, self.user, ballot)
        except NeedsConfirmation as needed:
            if not self.prompts.confirms(needed.amount):
                return
            decided = decide(review.pk, self.user, replace(ballot, confirm=True))
        if given is not None:
            self.update = None
        if decided.is_open:
            self.screen.warn("The edit is saved. It raised the risk, so it needs another look.")
        verdict = Verdict.EDIT if decided.is_open else ballot.verdict
        self.report.decided(review, verdict, by=self.user.username)

    def _state_for(self, review: Review) -> dict[str, Any] | None:
        update = self.update
        return update.state if update and update.checkpoint == review.checkpoint else None

    def _warn_of_unused_update(self) -> None:
        if self.update:
            self.screen.warn("--input was not applied: it takes effect only with a decision.")
