"""Replay one history under two policies, in one pass, and add up the difference.

The report is stored, and printed by `--json`, as it is declared here.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from approvals.insights.backtest.history import Line
from approvals.insights.backtest.replay import REVIEWED, Case, Replay
from approvals.policy.assessment import Assessment
from approvals.policy.document import Policy
from approvals.policy.vocabulary import TIERS, Tier, plain_number
from approvals.values.text import as_text, counted, one_line

MISSES_LISTED = 20
Money = Annotated[Decimal, PlainSerializer(plain_number, when_used="json")]


class Figures(BaseModel):
    """The history under one policy."""

    tiers: dict[Tier, int] = dict.fromkeys(TIERS, 0)
    reviews: int = 0
    reviews_a_day: float | None = None
    reviewer_hours: float = 0
    reviewer_hours_a_day: float | None = None
    money_unreviewed: Money = Decimal(0)
    currency: str = "USD"  # the policy's
    rejected_passing: int = 0
    incidents_passing: int = 0
    edited_passing: int = 0
    unjudged_passing: int = 0


class Miss(BaseModel):
    """A rejected action, or an incident's, that would run with no review."""

    number: int  # its place in the history, from 1
    id: str
    run: str
    tool: str
    cost: Money
    incident: bool
    passed_before: bool
    reason: str


class ToolChange(BaseModel):
    tool: str
    actions: int = 0
    reviews_before: int = 0
    reviews_after: int = 0
    changed: int = 0


class Report(BaseModel):
    actions: int = 0
    days: float | None = None
    rejected: int = 0
    incidents: int = 0
    before: Figures = Figures()
    after: Figures = Figures()
    misses: list[Miss] = []  # the worst of them
    wrong_unread: int = 0  # of the rejected and the incidents, those that lack an opinion
    changed: int = 0
    unjudged_now_passing: int = 0
    unjudged_now_stopped: int = 0
    tools: list[ToolChange] = []  # those with a change
    seconds_to_decide: dict[str, int] = {}  # by tier, behind the hours
    second_opinion: list[str] = []  # how it did for each agent, with --second-opinion
    notes: list[str] = []


@dataclass(frozen=True, slots=True)
class Outcome:
    line: Line
    learned_risk: float | None
    before: Assessment
    after: Assessment
    second_opinion: float | None = None


def replay_both(
    scored: Iterable[tuple[Line, float | None]], before: Policy, after: Policy
) -> Iterator[Outcome]:
    """`scored` is each line with its learned risk. Gives one outcome for each, in order."""
    replays = [Replay(before)] if before == after else [Replay(before), Replay(after)]
    waiting: deque[list[Case]] = deque()

    def settled() -> Iterator[Outcome]:
        while waiting and not any(case.awaits_edit for case in waiting[0]):
            cases = waiting.popleft()
            old, new = cases[0], cases[-1]
            assessments = (old.assessment, new.assessment)
            yield Outcome(new.line, new.call.learned_risk, *assessments, new.second_opinion)

    for line, learned_risk in scored:
        waiting.append([replay.take(line, learned_risk) for replay in replays])
        yield from settled()
    for replay in replays:
        replay.finish()
    yield from settled()


class Comparison:
    def __init__(self, after: Policy, seconds_to_decide: dict[str, int]) -> None:
        self._policy, self._report = after, Report(seconds_to_decide=seconds_to_decide)
        self._reads_learned_risk = after.reads_learned_risk
        self._tools: dict[str, ToolChange] = {}
        self._lacking: Counter[str] = Counter()
        self._span: tuple[datetime, datetime] | None = None

    def add(self, outcome: Outcome) -> None:
        report, line = self._report, outcome.line
        old, new = outcome.before.tier, outcome.after.tier
        report.actions += 1
        report.rejected += line.verdict == "rejected"
        report.incidents += line.incident
        report.changed += old != new
        _add(report.before, line, outcome.before, report.seconds_to_decide)
        _add(report.after, line, outcome.after, report.seconds_to_decide)
        if line.was_wrong and new == "auto":
            self._note_miss(outcome)
        if not line.was_judged:
            report.unjudged_now_passing += new == "auto" != old
            report.unjudged_now_stopped += old == "auto" != new

        if line.tool not in self._tools:
            self._tools[line.tool] = ToolChange(tool=line.tool)
        tool = self._tools[line.tool]
        tool.actions += 1
        tool.reviews_before += old in REVIEWED
        tool.reviews_after += new in REVIEWED
        tool.changed += old != new
        self._note_gaps(outcome)

    def report(self) -> Report:
        report = self._report.model_copy(deep=True)
        if self._span and not self._lacking["at"]:
            report.days = round(max(1, (self._span[1] - self._span[0]) / timedelta(days=1)), 2)
        for figures in (report.before, report.after):
            if report.days:
                figures.reviews_a_day = round(figures.reviews / report.days, 2)
                figures.reviewer_hours_a_day = round(figures.reviewer_hours / report.days, 3)
            figures.reviewer_hours = round(figures.reviewer_hours, 3)
        changed = [tool for tool in self._tools.values() if tool.changed]
        report.tools = sorted(changed, key=lambda tool: (-tool.changed, tool.tool))
        report.notes = list(self._notes())
        return report

    def _note_miss(self, outcome: Outcome) -> None:
        line, misses = outcome.line, self._report.misses
        misses.append(
            Miss(
                number=self._report.actions,
                id=line.id,
                run=one_line(line.run, 100),
                tool=line.tool,
                cost=outcome.after.facts.cost,
                incident=line.incident,
                passed_before=outcome.before.tier == "auto",
                reason=one_line(as_text(line.reason or ""), 200),
            )
        )
        misses.sort(key=lambda miss: (not miss.incident, miss.passed_before, -miss.cost))
        del misses[MISSES_LISTED:]

    def _note_gaps(self, outcome: Outcome) -> None:
        line, lacking = outcome.line, self._lacking
        lacking["facts"] += self._policy.declaration_for(line.call()) is None
        lacking["risk"] += self._reads_learned_risk and outcome.learned_risk is None
        is_unread = outcome.after.is_held and outcome.second_opinion is None
        if is_unread and outcome.after.needs_opinion:
            lacking["opinion"] += 1
            self._report.wrong_unread += line.was_wrong
        if line.at is None:
            lacking["at"] += 1
        else:
            first, last = self._span or (line.at, line.at)
            lacking["order"] += line.at < last
            self._span = min(first, line.at), max(last, line.at)

    def _notes(self) -> Iterator[str]:
        lacking = {
            gap: counted(number, "action") for gap, number in self._lacking.items() if number
        }
        if any(entry.grants for entry in self._policy.tools.values()):
            yield "Reviewers' grants are not replayed, so the calls they spared count as reviews."
        has_caps = any(rule.cap for rule in self._policy.rules)
        if "facts" in lacking:
            yield (
                f"For {lacking['facts']} the tool is unknown, which means a full review. "
                "Describe such tools in admin, or under `tools` in the policy."
            )
        if "risk" in lacking:
            yield (
                f"For {lacking['risk']} there is no learned risk, so a rule that reads it "
                "asks for a full review, and an exemption that reads it does not apply."
            )
        if "opinion" in lacking:
            yield (
                f"For {lacking['opinion']} a rule lacks its second opinion, so they count as "
                "reviews. `hitl backtest --second-opinion` asks for those that are missing."
            )
        if "at" in lacking:
            caps = " Their spend never leaves a cap's period." if has_caps else ""
            yield f"For {lacking['at']} there is no time, so daily figures are left out.{caps}"
        if "order" in lacking and has_caps:
            yield (
                f"For {lacking['order']} the time is earlier than on a line above. "
                "Sort the history by `at` for exact caps."
            )


def _add(figures: Figures, line: Line, assessment: Assessment, seconds: dict[str, int]) -> None:
    figures.tiers[assessment.tier] += 1
    figures.currency = assessment.facts.cost_currency
    if assessment.tier in REVIEWED:
        people = max((demand.count for demand in assessment.approvers), default=1)
        figures.reviews += 1
        figures.reviewer_hours += people * seconds[assessment.tier] / 3_600
    elif assessment.tier == "auto":
        figures.money_unreviewed += assessment.facts.cost
        figures.rejected_passing += line.verdict == "rejected"
        figures.incidents_passing += line.incident
        figures.edited_passing += line.was_edited
        figures.unjudged_passing += not line.was_judged
