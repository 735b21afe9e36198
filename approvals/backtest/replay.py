"""Put each line of a history through the gate's own evaluator, in the order things happened."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count

from approvals.backtest.history import Line
from approvals.backtest.ledgers import Charge, Habit, Person, Spending
from approvals.policy import evaluator
from approvals.policy.assessment import Assessment, Context
from approvals.policy.demands import after_edit
from approvals.policy.document import Policy
from approvals.policy.facts import Call
from approvals.policy.trust import TrackRecord, autonomy_of, has_approved_numbers

REVIEWED = ("quick", "full")


@dataclass(slots=True)
class Case:
    """One action under one policy."""

    line: Line
    call: Call
    person: Person | None = None
    record: TrackRecord | None = None
    habit: Habit | None = None
    charges: list[tuple[Spending, Charge]] = field(default_factory=list)
    windows: dict[str, timedelta] = field(default_factory=dict)  # of its caps, by key
    awaits_edit: bool = False
    assessment: Assessment = field(init=False)

    @property
    def session(self) -> str:
        return self.line.session or self.line.run


class Replay:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.sessions, self.caps = Spending(), Spending()
        self.people: defaultdict[tuple[str, str], Person] = defaultdict(Person)
        self._events: list[tuple[datetime, int, Callable[[], None]]] = []
        self._order = count()

    def take(self, line: Line, learned_risk: float | None) -> Case:
        """The case's assessment is final once it no longer awaits an edit."""
        while line.at and self._events and self._events[0][0] <= line.at:
            heapq.heappop(self._events)[2]()
        case = Case(line, line.call(learned_risk))
        if line.on_behalf_of:
            case.person = self.people[line.replay.account, line.on_behalf_of.lower()]
            case.record, case.habit = case.person.record_at(line), case.person.habit_for(line)
        case.assessment = self._assess(case, case.call)
        if line.replay.always_reviewed:
            case.assessment = case.assessment.reviewed("The agent's own code asks for this")
        self._charge_cap(case)
        if case.assessment.tier == "auto":
            self._run_alone(case)
        elif case.assessment.tier in REVIEWED:
            self._review(case)
        return case

    def finish(self) -> None:
        while self._events:
            heapq.heappop(self._events)[2]()

    def _assess(self, case: Case, call: Call) -> Assessment:
        reading = evaluator.read(self.policy, call)
        case.windows |= {e.cap_key: e.rule.cap.within for e in reading.exemptions if e.rule.cap}
        context = Context(
            session_spend=self.sessions.of(case.session),
            cap_spend={e.cap_key: self.caps.of(e.cap_key) for e in reading.exemptions},
        )
        if case.record and case.habit:
            habit = Habit(None) if case.record.open_incidents else case.habit
            context = replace(
                context,
                autonomy=autonomy_of(self.policy, case.record)[0],
                has_run_alone=habit.has_run_alone,
                clean_approvals=habit.clean_approvals,
                has_approved_numbers=reading.facts.amount is not None
                or has_approved_numbers(reading.unscored_args, reversed(habit.approved)),
            )
        return evaluator.conclude(reading, context)

    def _run_alone(self, case: Case) -> None:
        line, basis, cost = case.line, case.assessment.basis, case.assessment.facts.cost
        if cost and basis != "exemption":
            case.charges.append((self.sessions, self.sessions.charge(case.session, cost)))
        if case.habit and basis in ("score", "trust"):
            case.habit.has_run_alone = True
        # If it was a review that stopped it, nothing would have now.
        if line.tier == "auto" and line.replay.refused_at:
            self._at(line.replay.refused_at, partial(self._release, case))

    def _review(self, case: Case) -> None:
        line, times = case.line, case.line.replay
        if line.edited_args is not None:
            case.awaits_edit = True
            self._at(times.edited_at, partial(self._edit, case))
        if line.verdict == "approved":
            self._at(times.approved_at, partial(self._approve, case))
        elif line.verdict == "rejected":
            self._at(times.refused_at, partial(self._reject, case))
        elif line.tier not in REVIEWED:
            # Nobody saw it. Take it as approved, though not as earning any trust.
            self.sessions.start_again(case.session)
        if times.refused_at and line.tier != "deny":
            self._at(times.refused_at, partial(self._release, case))

    def _edit(self, case: Case) -> None:
        self._release(case)
        edited = self._assess(case, replace(case.call, args=case.line.edited_args or {}))
        if edited.tier != "deny":  # such an edit is refused
            case.assessment = after_edit(edited, case.assessment)
        self._charge_cap(case)
        case.awaits_edit = False

    def _approve(self, case: Case) -> None:
        self.sessions.start_again(case.session)
        if case.person and case.habit:
            case.person.count(approved=1)
            case.habit.approved.append(case.line.edited_args or case.line.args)
            clean = not case.line.was_edited
            case.habit.clean_approvals = case.habit.clean_approvals + 1 if clean else 0

    def _reject(self, case: Case) -> None:
        self._release(case)
        if case.person:
            case.person.count(rejected=1)

    def _charge_cap(self, case: Case) -> None:
        assessment = case.assessment
        for key in assessment.cap_keys:
            charge = self.caps.charge(key, assessment.facts.cost)
            case.charges.append((self.caps, charge))
            if case.line.at:
                self._at(case.line.at + case.windows[key], partial(self.caps.release, charge))

    def _release(self, case: Case) -> None:
        for spending, charge in case.charges:
            spending.release(charge)

    def _at(self, moment: datetime | None, happen: Callable[[], None]) -> None:
        if moment is None:
            happen()
        else:
            heapq.heappush(self._events, (moment, next(self._order), happen))
