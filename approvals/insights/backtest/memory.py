"""What a replay keeps in memory where the gate asks the database: spend and earned trust."""

from collections import deque
from dataclasses import dataclass, field, replace
from decimal import Decimal

from approvals.insights.backtest.history import Line
from approvals.policy.past import Approval
from approvals.policy.trust import TrackRecord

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
class Habit:
    """How one tool has gone for one person, since their trust or the policy last changed."""

    since: object
    has_run_alone: bool = False
    approved: deque[Approval] = field(default_factory=deque)  # the latest first


@dataclass(slots=True)
class Person:
    record: TrackRecord = field(default_factory=TrackRecord)
    habits: dict[tuple[str, str], Habit] = field(default_factory=dict)
    runs: deque[str] = field(default_factory=lambda: deque(maxlen=RUNS_OF_A_PERSON_AT_ONCE))

    def record_at(self, line: Line) -> TrackRecord:
        """As the gate saw it. A log that does not say has it counted from its own lines."""
        if line.run not in self.runs:
            if self.runs:
                self.record = replace(self.record, completed_runs=self.record.completed_runs + 1)
            self.runs.append(line.run)
        return line.replay.track_record or self.record

    def habit_for(self, line: Line) -> Habit:
        since = line.policy_version, line.replay.trust_reset_at or self.record.rejected
        habit = self.habits.get((line.agent, line.tool))
        if habit is None or habit.since != since:
            habit = self.habits[line.agent, line.tool] = Habit(since)
        return habit

    def count(self, *, approved: int = 0, rejected: int = 0) -> None:
        record = self.record
        self.record = replace(
            record, approved=record.approved + approved, rejected=record.rejected + rejected
        )
