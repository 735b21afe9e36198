"""Play the weeks through, one event after another."""

import heapq
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from random import Random
from uuid import UUID

from django.utils import timezone

from agents.examples.history.requests import LOOK_UPS, MIX, Request
from agents.examples.history.simulated_rows import SimulatedRows
from approvals import audit
from approvals.core.actions import spot_checks
from approvals.core.actions.assessing import set_assessment
from approvals.core.policies import active_version
from approvals.core.reviews import lifecycle
from approvals.core.reviews.edits import edited_fields
from approvals.insights.backtest.history import Line
from approvals.insights.backtest.replay import Case, Replay
from approvals.models import (
    Action,
    ActionStatus,
    Decision,
    Incident,
    IncidentStatus,
    Preventable,
    Rating,
    Review,
    ReviewStatus,
    Role,
    Severity,
    Trust,
    User,
    Verdict,
)
from approvals.models.actions import REFUSED
from approvals.models.tallies import start_of
from approvals.policy.vocabulary import STORED

DAYS = 28
RUNS_A_DAY = (24, 42)
SEED = 2
ACCOUNT = "simulated-app"
CAREFUL, HASTY = ("simulated-reviewer-1", "simulated-reviewer-2"), "simulated-reviewer-3"
_MOMENT = timedelta(seconds=1)

Event = Callable[[datetime], None]


def simulate_history(agents: Collection[str]) -> bool:
    """False on a site with actions of its own, whose figures it would spoil."""
    names = [ACCOUNT, *CAREFUL, HASTY]
    if Action.objects.exists() or User.objects.filter(username__istartswith="simulated-").exists():
        return False
    # Its own account, whose trust no live run draws on. None of these can log in.
    users = {
        name: User.objects.create(
            username=name,
            role=Role.AGENT if name == ACCOUNT else Role.REVIEWER,
            is_active=False,
            password="!",
        )
        for name in names
    }
    _Weeks(users, agents).play().store()
    audit.record("history.simulated", days=DAYS, users=names)
    return True


class _Weeks:
    def __init__(self, users: dict[str, User], agents: Collection[str]) -> None:
        version = active_version()
        self.users, self.agents, self.dice = users, agents, Random(SEED)
        self.replay, self.rows = Replay(version.policy), SimulatedRows(users[ACCOUNT], version)
        self.cases: dict[UUID, Case] = {}
        self.today = start_of(timezone.now().date())
        self.waiting: list[tuple[Review, Request]] = []
        self._events: list[tuple[datetime, int, Event]] = []
        self._order = count()

    def play(self) -> SimulatedRows:
        for ago in range(DAYS, 0, -1):
            self._plan_day(ago)
        while self._events:
            now, _, event = heapq.heappop(self._events)
            event(now)
        return self.rows

    def _at(self, when: datetime, event: Event) -> None:
        heapq.heappush(self._events, (when, next(self._order), event))

    def _plan_day(self, ago: int) -> None:
        dice, day = self.dice, self.today - timedelta(days=ago)
        for make in dice.choices([*MIX], [*MIX.values()], k=dice.randint(*RUNS_A_DAY)):
            request, when = make(dice), day + timedelta(hours=dice.uniform(8, 17))
            # Yesterday's purchases would count towards today's cap.
            if request.agent in self.agents and (request.agent, ago) != ("purchasing", 1):
                self._at(when, partial(self._start, request))
        # Every fourth day the queue piles up, and someone in a hurry clears it.
        is_short_staffed = ago % 4 == 2
        for n in range(3 if is_short_staffed else 22):
            when = day + timedelta(hours=8 + 0.4 * n + dice.uniform(0.05, 0.2))
            self._at(when, partial(self._sit_down, CAREFUL[n // 11]))
        last = HASTY if is_short_staffed else CAREFUL[1]
        self._at(day + timedelta(hours=17.5), partial(self._sit_down, last))

    def _start(self, request: Request, now: datetime) -> None:
        run = self.rows.run(request, now)
        for tool, args in request.reads:
            look_up = self.rows.action(run, tool, args, now + _MOMENT / 1_000)
            self._propose(look_up, replace(request, flaw="", correction=None))
        usual = 0.72 if request.flaw else 0.8 if request.correction else 0.9
        confidence = round(min(0.99, max(0.4, self.dice.gauss(usual, 0.09))), 2)
        when = now + _MOMENT / 500
        self._propose(
            self.rows.action(run, request.tool, request.args, when, confidence=confidence), request
        )

    def _propose(self, action: Action, request: Request) -> None:
        assert action.trust
        past = {"track_record": asdict(action.trust.record)}
        action.trust_snapshot = past | {"trust_reset_at": action.trust.reset_at.isoformat()}
        call = {name: getattr(action, name) for name in ("agent", "tool", "args", "on_behalf_of")}
        when = {"run": action.session, "at": action.created_at, "replay": action.trust_snapshot}
        line = Line.model_validate(call | when | {"facts": action.declared}, context=STORED)
        self.cases[action.pk] = case = self.replay.take(line, learned_risk=None)
        set_assessment(action, case.assessment)
        now = action.created_at
        if action.tier == "deny":
            self._end(action, ActionStatus.DENIED, now, action.assessment.reasons[0])
        elif action.tier == "auto":
            action.spot_check_rate = spot_checks.rate_for(action)
            self._end(action, ActionStatus.SUCCEEDED, now)
        else:
            self.rows.opinion(action, request)
        if action.tier in ("quick", "full") or self.dice.random() < action.spot_check_rate:
            review = self.rows.review(action, now)
            expires_at = review.expires_at or self.today
            if expires_at < self.today and self.dice.random() < 0.012:
                self._at(expires_at, partial(self._expire, review))
            else:
                self.waiting.append((review, request))

    def _sit_down(self, name: str, now: datetime) -> None:
        for review, request in self.waiting:
            careful = (40, 130) if review.tier == "full" else (12, 45)
            usual = (1.5, 4.5) if name == HASTY else careful
            now += _MOMENT * self.dice.uniform(*usual)
            self._at(now, partial(self._decide, review, request, self.users[name]))
        self.waiting = []

    def _decide(self, review: Review, request: Request, user: User, now: datetime) -> None:
        action = review.action
        assert action is not None
        notices = review.is_spot_check or self.dice.random() < (
            0.04 if user.username == HASTY else 0.95
        )
        if request.flaw and notices:
            self.rows.vote(review, user, Verdict.REJECT, request.flaw, now)
            if review.is_spot_check:
                self._open_incident(action, request, now, user)
            else:
                self._end(action, ActionStatus.REJECTED, now, request.flaw)
            return
        if request.correction and notices and not review.is_spot_check:
            self._edit(review, action, action.args | request.correction, user, now)
        self.rows.vote(review, user, Verdict.APPROVE, "", now)
        if not review.is_spot_check:
            action.approved_at = now
            self._end(action, ActionStatus.SUCCEEDED, now)
            if request.flaw and (action.cost > 150 or action.tool == "close_account"):
                found = partial(self._open_incident, action, request, user=self.users[CAREFUL[0]])
                self._at(min(now + timedelta(hours=20), self.today), found)

    def _edit(
        self, review: Review, action: Action, args: dict[str, object], user: User, now: datetime
    ) -> None:
        before, after = {"args": action.args, "state": {}}, {"args": args, "state": {}}
        self.replay.edit(case := self.cases[action.pk], args)
        if case.args is args:  # the policy allows it
            action.args = args
            if opinion := self.rows.opinions.get(action.pk):
                opinion.is_void = True
            set_assessment(action, case.assessment)
            edit = {"verdict": Verdict.EDIT, "before": before, "after": after, "created_at": now}
            self.rows.add(Decision(review=review, version=1, user=user, **edit))
            for field in edited_fields(review, before, after):
                self.rows.add(field)
            review.version = 2
            lifecycle.describe(review)

    def _expire(self, review: Review, now: datetime) -> None:
        review.status, review.closed_at = ReviewStatus.EXPIRED, now
        review.reason = "Nobody decided in time, so the review expired."
        if review.action and not review.is_spot_check:
            self._end(review.action, ActionStatus.EXPIRED, now, review.reason)

    def _end(self, action: Action, status: ActionStatus, now: datetime, reason: str = "") -> None:
        action.status, action.reason, action.ended_at = status, reason, now
        action.attempts = int(status == ActionStatus.SUCCEEDED)
        run, trust = action.run, action.trust
        assert trust is not None
        if action.approved_at:
            trust.approved += 1
            self.replay.approve(self.cases[action.pk])
        elif status == ActionStatus.REJECTED:
            trust.rejected, trust.reset_at = trust.rejected + 1, now
        if status in REFUSED:
            self.replay.release(self.cases[action.pk])
        if action.tool not in LOOK_UPS:  # each run makes one other call, and ends with it
            run.ended_at, trust.completed_runs = now, trust.completed_runs + 1
            if self.dice.random() < 0.1:
                went_well = action.attempts and not action.was_edited
                run.rating = self.dice.choice((3, 4, 4, 5, 5, 5) if went_well else (1, 2, 2, 3))
                self.rows.add(Rating(run=run, user=self.users[CAREFUL[0]], stars=run.rating))

    def _open_incident(self, action: Action, request: Request, now: datetime, user: User) -> None:
        how = "was approved in a hurry" if action.approved_at else "ran alone"
        incident = Incident(
            run=action.run,
            action=action,
            agent=action.agent,
            tool=action.tool,
            what_happened=f"Simulated: {action} for {request.person} {how}. {request.flaw}",
            severity=Severity.HIGH if action.approved_at else Severity.MEDIUM,
            cost=action.cost or None,
            preventable=Preventable.UNSURE if action.approved_at else Preventable.YES,
            opened_by=user,
            created_at=now,
        )
        self.rows.add(incident)
        assert action.trust is not None
        action.trust.open_incidents, action.trust.reset_at = action.trust.open_incidents + 1, now
        if (closed := now + timedelta(days=9)) < self.today:
            self._at(closed, partial(self._resolve, incident, action.trust))

    def _resolve(self, incident: Incident, trust: Trust, now: datetime) -> None:
        incident.status, incident.closed_at = IncidentStatus.RESOLVED, now
        incident.fix = "The team put it right by hand."
        trust.open_incidents -= 1
