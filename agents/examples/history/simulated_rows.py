"""The rows that the simulation writes, kept in memory and stored together at the end."""

from collections import defaultdict
from datetime import datetime
from random import Random
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model

from agents.examples.history.requests import Request
from agents.examples.purchasing.agent import buy_item
from agents.examples.research.agent import free_search, mail_report, paid_search
from agents.examples.support_desk.tools import TOOLS
from agents.loading.guarded_functions import guarded_in
from approvals.core.actions import counting, opinion_requests, spot_checks
from approvals.core.actions.subjects import subject_keys
from approvals.core.catalog import declaration_json
from approvals.core.reviews import lifecycle
from approvals.core.reviews.pace import pace_of
from approvals.models import (
    Action,
    ActionStatus,
    Decision,
    EditedField,
    Incident,
    Opinion,
    PolicyVersion,
    Rating,
    Review,
    ReviewKind,
    Run,
    RunStatus,
    Step,
    Subject,
    Trust,
    User,
)
from approvals.models.review_kinds import RULES
from approvals.values.changes import make_patch

_IN_ORDER = (
    Trust,
    Run,
    Rating,
    Step,
    Action,
    Subject,
    Opinion,
    Review,
    Decision,
    EditedField,
    Incident,
)

Row = TypeVar("Row", bound=Model)


class SimulatedRows:
    def __init__(self, account: User, version: PolicyVersion) -> None:
        self.account, self.version = account, version
        self._rows: defaultdict[type[Model], list[Any]] = defaultdict(list)
        self._dice = Random(0)
        self.opinions: dict[UUID, Opinion] = {}
        self._trusts: dict[str, Trust] = {}
        self._last_votes: dict[User, Decision] = {}
        tools = list(guarded_in([*TOOLS, free_search, paid_search, mail_report, buy_item]))
        self._declared = {name: declaration_json(declared) or {} for name, declared, _ in tools}
        self._schemas = {name: schema for name, _, schema in tools}

    def add(self, row: Row) -> Row:
        self._rows[type(row)].append(row)
        return row

    def store(self) -> None:
        for model in _IN_ORDER:
            model._default_manager.bulk_create(self._rows[model], batch_size=500)
        counting.charge((a, key) for a in self._rows[Action] for key in a.assessment.cap_keys)

    def run(self, request: Request, now: datetime) -> Run:
        if request.person not in self._trusts:
            trust = Trust(account=self.account, person=request.person, reset_at=now)
            self._trusts[request.person] = self.add(trust)
        state = {"messages": [{"role": "user", "content": request.message}]}
        run = Run(
            agent=request.agent,
            input=state,
            title=f"Simulated: {request.message}",
            started_by=self.account,
            on_behalf_of=request.person,
            trust=self._trusts[request.person],
            status=RunStatus.COMPLETED,
            simulated=True,
            created_at=now,
        )
        self.add(Step(run=run, number=0, patch=make_patch({}, state), created_at=now))
        return self.add(run)

    def action(
        self, run: Run, tool: str, args: dict[str, Any], now: datetime, **facts: Any
    ) -> Action:
        action = Action(
            run=run,
            scope=tool,
            position=0,
            agent=run.agent,
            tool=tool,
            session=str(run.thread),
            account=self.account,
            on_behalf_of=run.on_behalf_of,
            trust=run.trust,
            proposed_args=args,
            args=args,
            declared=self._declared[tool] | facts,
            idempotent=False,
            policy_version=self.version,
            status=ActionStatus.PENDING,
            created_at=now,
        )
        self._rows[Subject] += (Subject(action=action, key=key) for key in subject_keys(action))
        return self.add(action)

    def opinion(self, action: Action, request: Request) -> None:
        """As in a trial with every review blind. Never under the name of a real model."""
        opinion = opinion_requests.for_action(action, in_subgraph=False)
        if opinion and opinion.is_simulated:
            notices = self._dice.random() < (0.98 if request.flaw or request.correction else 0.06)
            fault = request.flaw or "Part of this call may need to be changed."
            opinion.p_wrong = round(self._dice.betavariate(*((6, 2) if notices else (1.2, 12))), 2)
            opinion.why = f"Simulated: {fault if notices else 'It agrees with the request.'}"
            opinion.blind_rate, opinion.due_at, opinion.ends_by = 1, action.created_at, None
            self.opinions[action.pk] = self.add(opinion)

    def review(self, action: Action, now: datetime) -> Review:
        """An approval, or for an action that ran alone, a spot check."""
        request = lifecycle.ReviewRequest(ReviewKind.APPROVAL, f"action:{action.pk}")
        if action.tier == "auto":
            request = spot_checks.request_for(action)
        review = Review(
            run=action.run,
            action=action,
            key=request.key,
            kind=request.kind,
            agent=action.agent,
            tool=action.tool,
            verdicts=list(RULES[request.kind].verdicts),
            schema=None if action.tier == "auto" else self._schemas[action.tool],
            tier=request.tier,
            reasons=list(request.reasons),
            step=0,
            created_at=now,
        )
        lifecycle.schedule(review, self.version.policy, now)
        lifecycle.describe(review)
        return self.add(review)

    def vote(self, review: Review, user: User, verdict: str, reason: str, now: datetime) -> None:
        pace = pace_of(review, verdict, now, self._last_votes.get(user))
        vote = Decision(
            review=review, version=review.version, user=user, verdict=verdict, reason=reason, **pace
        )
        self._last_votes[user] = self.add(vote)
        review.status = "approved" if verdict == "approve" else "rejected"
        review.reason, review.closed_at = reason, now
        review.keywords += f" {reason.casefold()}"
