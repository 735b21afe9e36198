"""Put each line of a history through the gate's own evaluator, in the order things happened.

Spend and earned trust are kept in memory, where the gate would ask the database.
"""

import heapq
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import count, islice
from typing import Any

from approvals.insights.backtest.history import Line
from approvals.policy import evaluator
from approvals.policy.assessment import REFUSED_BEFORE, Assessment
from approvals.policy.demands import after_edit
from approvals.policy.document import Policy
from approvals.policy.exemptions import Exemption
from approvals.policy.facts import Call
from approvals.policy.past import (
    APPROVALS_REMEMBERED,
    CAPPED_ELSEWHERE,
    ON_ITS_OWN_MERIT,
    SHARED_SESSION,
    Approval,
    approvals_needed,
    context_for,
)
from approvals.policy.trust import TrackRecord
from approvals.values.changes import same

REVIEWED = ("quick", "full")
RUNS_OF_A_PERSON_AT_ONCE = 8


@dataclass(slots=True)
class _Total:
    amount: Decimal = Decimal(0)


@dataclass(slots=True)
class Charge:
    key: str
    total: _Total
    amount: Decimal


class Spending:
    """Running totals, by session or by cap. One that comes to nothing is forgotten."""

    def __init__(self) -> None:
        self._totals: dict[str, _Total] = {}

    def of(self, key: str) -> Decimal:
        return self._totals[key].amount if key in self._totals else Decimal(0)

    def charge(self, key: str, amount: Decimal) -> Charge:
        total = self._totals.setdefault(key, _Total())
        total.amount += amount
        return Charge(key, total, amount)

    def release(self, charge: Charge) -> None:
        """Harmless a second time, or after the total has started again."""
        charge.total.amount -= charge.amount
        charge.amount = Decimal(0)
        if not charge.total.amount and self._totals.get(charge.key) is charge.total:
            del self._totals[charge.key]

    def start_again(self, key: str) -> None:
        self._totals.pop(key, None)


@dataclass(slots=True)
class ToolHistory:
    """How one tool has gone for one person, since their trust or the policy last changed."""

    since: object
    has_run_alone: bool = False
    approved: deque[Approval] = field(default_factory=deque)  # the latest first


@dataclass(slots=True)
class Person:
    record: TrackRecord = field(default_factory=TrackRecord)
    histories: dict[tuple[str, str], ToolHistory] = field(default_factory=dict)
    runs: deque[str] = field(default_factory=lambda: deque(maxlen=RUNS_OF_A_PERSON_AT_ONCE))

    def record_at(self, line: Line) -> TrackRecord:
        """As the gate saw it. A log that does not say has it counted from its own lines."""
        if line.run not in self.runs:
            if self.runs:
                self.record = replace(self.record, completed_runs=self.record.completed_runs + 1)
            self.runs.append(line.run)
        return line.replay.track_record or self.record

    def history_for(self, line: Line) -> ToolHistory:
        since = line.policy_version, line.replay.trust_reset_at or self.record.rejected
        history = self.histories.get((line.agent, line.tool))
        if history is None or history.since != since:
            history = self.histories[line.agent, line.tool] = ToolHistory(since)
        return history


@dataclass(slots=True)
class Case:
    """One action under one policy. It is also the `Past` that the action meets."""

    replay: "Replay"
    line: Line
    call: Call
    args: dict[str, Any]  # with any edit
    person: Person | None = None
    record: TrackRecord | None = None
    history: ToolHistory = field(default_factory=lambda: ToolHistory(None))
    charges: list[tuple[Spending, Charge]] = field(default_factory=list)
    windows: dict[str, timedelta] = field(default_factory=dict)  # of its caps, by key
    awaits_edit: bool = False
    is_read: bool = False  # it would be held, and so get a second opinion
    second_opinion: float | None = None
    assessment: Assessment = field(init=False)

    @property
    def session(self) -> str:
        return self.line.session or self.line.run

    def session_spend(self) -> Decimal:
        return self.replay.sessions.of(self.session)

    def cap_spend(self, exemption: Exemption) -> Decimal:
        return self.replay.caps.of(exemption.cap_key)

    def has_run_alone(self) -> bool:
        return self.history.has_run_alone

    def approvals(self, most: int) -> Iterator[Approval]:
        return islice(self.history.approved, most)


class Replay:
    def __init__(self, policy: Policy, *, with_opinions: bool = True) -> None:
        self.policy, self.with_opinions = policy, with_opinions
        self._stopped: set[int] = set()  # calls and tools, each with its session
        self.sessions, self.caps = Spending(), Spending()
        self.people: defaultdict[tuple[str, str], Person] = defaultdict(Person)
        self._events: list[tuple[datetime, int, Callable[[], None]]] = []
        self._order = count()

    def take(self, line: Line, learned_risk: float | None) -> Case:
        """The case's assessment is final once it no longer awaits an edit."""
        while line.at and self._events and self._events[0][0] <= line.at:
            heapq.heappop(self._events)[2]()
        case = Case(self, line, line.call(learned_risk), line.args)
        if line.on_behalf_of:
            case.person = self.people[line.replay.account, line.on_behalf_of.lower()]
            case.record, case.history = case.person.record_at(line), case.person.history_for(line)
        self._assess_proposal(case)
        case.is_read = case.assessment.is_held
        if case.is_read and self.with_opinions:
            case.second_opinion = line.opinion_under(self.policy)
        if case.is_read and case.assessment.needs_opinion:
            self._finish_with_opinion(case)
        self._charge_cap(case)
        if case.assessment.tier == "auto":
            self._run_alone(case)
        elif case.assessment.tier in REVIEWED:
            self._review(case)
        return case

    def finish(self) -> None:
        while self._events:
            heapq.heappop(self._events)[2]()

    def _assess_proposal(self, case: Case) -> None:
        case.assessment = self._assess(case, case.call)
        if case.line.replay.always_reviewed:
            case.assessment = evaluator.with_graphs_request(case.assessment, self.policy, case.call)

    def _finish_with_opinion(self, case: Case) -> None:
        line, case.call = case.line, replace(case.call, second_opinion=case.second_opinion)
        self._assess_proposal(case)
        if case.session.startswith(SHARED_SESSION):
            return
        tool = hash((case.session, line.tool))
        call = hash((tool, json.dumps(line.args, sort_keys=True)))
        if self._stopped & {tool, call}:
            case.assessment = case.assessment.reviewed(REFUSED_BEFORE)
        if case.assessment.is_held and line.verdict != "approved":
            self._stopped.add(tool if line.verdict == "rejected" else call)
        elif case.assessment.tier == "deny":
            self._stopped.add(call)

    def _assess(self, case: Case, call: Call) -> Assessment:
        reading = evaluator.read(self.policy, call)
        case.windows |= {e.cap_key: e.rule.cap.within for e in reading.exemptions if e.rule.cap}
        return evaluator.conclude(reading, context_for(reading, case))

    def _run_alone(self, case: Case) -> None:
        line, basis, cost = case.line, case.assessment.basis, case.assessment.facts.cost
        if cost and basis not in CAPPED_ELSEWHERE:
            case.charges.append((self.sessions, self.sessions.charge(case.session, cost)))
        if basis in ON_ITS_OWN_MERIT:
            case.history.has_run_alone = True
        # If it was a review that stopped it, nothing would have now.
        if line.tier == "auto" and line.replay.refused_at:
            self._at(line.replay.refused_at, partial(self.release, case))

    def _review(self, case: Case) -> None:
        line, times = case.line, case.line.replay
        if line.edited_args is not None:
            case.awaits_edit = True
            self._at(times.edited_at, partial(self.edit, case, line.edited_args))
        if line.verdict == "approved":
            self._at(times.approved_at, partial(self.approve, case))
        elif line.verdict == "rejected":
            self._at(times.refused_at, partial(self.reject, case))
        elif line.tier not in REVIEWED:
            # Nobody saw it. Take it as approved, though not as earning any trust.
            self.sessions.start_again(case.session)
        if times.refused_at and line.tier != "deny":
            self._at(times.refused_at, partial(self.release, case))

    def edit(self, case: Case, args: dict[str, Any]) -> None:
        self.release(case)
        edited = self._assess(case, replace(case.call, args=args, second_opinion=None))
        if edited.tier != "deny":  # such an edit is refused
            case.assessment, case.args = after_edit(edited, case.assessment), args
        self._charge_cap(case)
        case.awaits_edit = False

    def approve(self, case: Case) -> None:
        self.sessions.start_again(case.session)
        if person := case.person:
            person.record = replace(person.record, approved=person.record.approved + 1)
            case.history.approved.appendleft(
                Approval(case.args, not same(case.args, case.line.args))
            )
            if len(case.history.approved) > max(
                APPROVALS_REMEMBERED, approvals_needed(self.policy)
            ):
                case.history.approved.pop()

    def reject(self, case: Case) -> None:
        self.release(case)
        if person := case.person:
            person.record = replace(person.record, rejected=person.record.rejected + 1)

    def _charge_cap(self, case: Case) -> None:
        assessment = case.assessment
        for key in assessment.cap_keys:
            charge = self.caps.charge(key, assessment.facts.cost)
            case.charges.append((self.caps, charge))
            if case.line.at:
                self._at(case.line.at + case.windows[key], partial(self.caps.release, charge))

    def release(self, case: Case) -> None:
        for spending, charge in case.charges:
            spending.release(charge)

    def _at(self, moment: datetime | None, happen: Callable[[], None]) -> None:
        if moment is None:
            happen()
        else:
            heapq.heappush(self._events, (moment, next(self._order), happen))
