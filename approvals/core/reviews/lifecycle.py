"""Find, open, close and reopen reviews."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from django.utils import timezone

from approvals import audit
from approvals.core.actions import counting
from approvals.core.errors import NotFound
from approvals.core.locks import LockedReview, LockedRun
from approvals.core.policies import active_policy
from approvals.core.reviews.agent_settings import apply_agent_settings
from approvals.core.reviews.descriptions import closing_words, gist_for, keywords_of, title_of
from approvals.core.reviews.permissions import group_named
from approvals.core.runs.steps import latest_step_number
from approvals.core.secrets import conceal
from approvals.core.visibility import visibility_of
from approvals.models import (
    Action,
    ActionStatus,
    Quorum,
    Review,
    ReviewKind,
    ReviewStatus,
    Run,
    TallyProgress,
    User,
    Verdict,
    WorkingHours,
)
from approvals.models.review_kinds import RULES
from approvals.models.reviews import FINDING_EVENTS
from approvals.policy.document import Policy
from approvals.policy.rows import AgentEntry
from approvals.policy.vocabulary import Tier, fold
from approvals.sql import writes
from approvals.values import working_hours
from approvals.values.text import one_line

LONGEST_PROBLEM = 1_000


@dataclass(frozen=True)
class ReviewRequest:
    """What a person is asked."""

    kind: str
    key: str = ""
    checkpoint: str = ""
    prompt: str = ""
    payload: Any = None
    schema: dict[str, Any] | None = None
    choices: list[Any] | None = None
    verdicts: Sequence[str] | None = None
    tier: Tier = "quick"
    reasons: Sequence[str] = ()
    why: str = ""  # in place of what its kind says
    raised_by_graph: bool = False
    in_subgraph: bool = False
    subgraph_state: Any = None
    buttons: dict[str, Any] | None = None  # the graph's own labels for its choices
    rejection: str = ""
    identity: dict[str, Any] | None = None
    earlier: dict[str, Any] | None = None
    node: str = ""
    code: str = ""
    expected: dict[str, Any] | None = None  # an `ExpectedAnswer`
    pending: dict[str, Any] | None = None
    id: UUID | None = None

    def concealed(self, run: Run, names: Iterable[str] = ()) -> "ReviewRequest":
        """With references for the secrets in what a graph asks."""
        data = ("payload", "pending", "subgraph_state", "prompt", "choices", "reasons", "code")
        values = [list(v) if isinstance(v := getattr(self, name), tuple) else v for name in data]
        hidden: dict[str, Any] = dict(zip(data, conceal(run, values, names), strict=True))
        forms = [self.schema, self.buttons, self.expected]
        schema, buttons, expected = conceal(run, forms, by_name=False)
        return replace(self, **hidden, schema=schema, buttons=buttons, expected=expected)


def find_review(review_id: UUID, user: User) -> Review:
    if review := visibility_of(user).reviews().with_details().filter(pk=review_id).first():
        return review
    raise NotFound("There is no such review.")


def open_review(run: LockedRun, request: ReviewRequest, action: Action | None = None) -> Review:
    policy = active_policy()
    kind, settings = ReviewKind(request.kind), policy.agent(run.agent)
    rules = RULES[kind]
    review = Review(
        id=request.id or uuid4(),
        run=run,
        action=action,
        key=request.key,
        kind=kind,
        agent=run.agent,
        tool=action.tool if action else "",
        payload=request.payload,
        verdicts=list(rules.verdicts if request.verdicts is None else request.verdicts),
        raised_by_graph=request.raised_by_graph,
        identity=request.identity,
        earlier=request.earlier,
        pending=request.pending,
        requester_answers=kind == ReviewKind.QUESTION and settings.requester_answers,
        tier="full" if rules.is_always_full else request.tier,
        reasons=[*request.reasons, *filter(None, [request.why or rules.why])],
        checkpoint=request.checkpoint,
        in_subgraph=request.in_subgraph,
        subgraph_state=request.subgraph_state,
    )
    if request.earlier and request.earlier["same"]:
        review.verdicts.append(Verdict.SAME.value)
    set_form(review, request, settings)
    schedule(review, policy, review.created_at)
    describe(review)
    writes.insert(review)
    demand_approvers(review)
    audit.record("review.opened", review, review_kind=kind.value, tier=review.tier)
    return review


def set_form(review: Review, request: ReviewRequest, settings: AgentEntry) -> None:
    """Set how the review is answered."""
    review.prompt, review.node, review.code = request.prompt, request.node, request.code
    review.schema = review.rules.schema or request.schema
    review.choices, review.buttons = request.choices, request.buttons or {}
    review.rejection = request.rejection
    if review.is_plain_question and request.expected:
        review.expected = request.expected
    apply_agent_settings(review, settings)


def schedule(review: Review, policy: Policy, now: datetime) -> None:
    if not review.rules.blocks_its_run:  # so nobody is chased
        review.urgent_at = review.expires_at = now + policy.review.expire_after
        return
    timing, weeks = policy.review, _working_weeks(review, policy)
    review.remind_at = working_hours.after(now, timing.remind_after, weeks)
    review.escalate_at = working_hours.after(now, timing.escalate_after, weeks)
    expires_at = working_hours.after(now, timing.expire_after, weeks)
    review.expires_at = expires_at if review.rules.expires else None
    if review.expires_at and review.run.wanted_until:
        review.expires_at = min(review.expires_at, review.run.wanted_until)
    review.urgent_at = review.expires_at or now


def _working_weeks(review: Review, policy: Policy) -> list[working_hours.Week]:
    """Of the groups that rules name, or else the agent's. None if one of them always works."""
    action = review.action if review.rules.lets_a_call_run else None
    routed = {fold(d.group) for d in action.assessment.approvers if d.group} if action else None
    if not (groups := routed or policy.teams.get(fold(review.agent))):
        return []
    found = [
        h for h in WorkingHours.objects.select_related("group") if fold(h.group.name) in groups
    ]
    return [hours.week for hours in found] if len(found) == len(groups) else []


def describe(review: Review) -> None:
    """Set the fields that follow from the review's action, or from its prompt."""
    action, review.title = review.action, title_of(review)
    if action and review.kind == ReviewKind.APPROVAL:
        assessment = action.assessment
        review.tier, review.score = assessment.tier, assessment.score
        review.reasons = _reasons_of(action)
        review.independent, review.needs_confirmation = assessment.independent, assessment.confirm
    elif action and review.kind == ReviewKind.RERUN:
        review.independent = action.assessment.independent
    elif action and review.is_spot_check:
        review.score = action.score
    review.gist = gist_for(review)
    review.keywords = keywords_of(review)


def _reasons_of(action: Action) -> list[str]:
    """A rule that matched, or was over its cap, would tell which way a hidden opinion went."""
    reasons = action.assessment.reasons
    if action.second_opinion is None or not action.opinion.is_blind:
        return list(reasons)
    names = [f"“{rule.name}”" for rule in action.policy_version.policy.opinion_rules]
    others = [reason for reason in reasons if not any(name in reason for name in names)]
    return ["Rules that read the second opinion have not let it run alone", *others]


def demand_approvers(review: Review) -> None:
    if review.action and review.rules.lets_a_call_run:
        review.may_have_quorums = True
        Quorum.objects.bulk_create(
            Quorum(review=review, count=d.count, group=group_named(d.group) if d.group else None)
            for d in review.action.assessment.approvers
        )


def close_review(
    review: LockedReview, status: ReviewStatus, actor: audit.Actor, reason: str = "", **fields: Any
) -> None:
    closing = closing_words(review, status, reason, fields.get("answer"))
    review.move_to(
        status,
        closed_at=timezone.now(),
        step=latest_step_number(review.run),
        reason=reason,
        problem="",
        keywords=f"{review.keywords} {closing}",
        **fields,
    )
    finding = FINDING_EVENTS.get(status) if review.is_spot_check else None
    audit.record(finding or f"review.{status}", review, actor, version=review.version)


def reopen(review: LockedReview, problem: str, *, keep_votes: bool = False) -> None:
    """For a decision that cannot be carried out. Everyone votes again, unless `keep_votes`."""
    problem = one_line(conceal(review.run, problem, has_references=True), LONGEST_PROBLEM)
    TallyProgress.forget_since(review.closed_at or timezone.now())
    if review.action and review.kind == ReviewKind.APPROVAL:
        counting.uncount_verdict(review.action, review.status)
    review.move_to(
        ReviewStatus.OPEN,
        version=review.version + (not keep_votes),
        closed_at=None,
        step=None,
        state_edit=None,
        state_edit_checked=False,
        answer=review.answer if review.kind == ReviewKind.OUTPUT else None,
        reason="",
        problem=problem,
    )
    schedule(review, active_policy(), timezone.now())
    review.save()
    if review.action:
        review.action.move_to(
            ActionStatus.PENDING,
            approved_at=None,
            attempts=0,
            held=False,
            result=None,
            reason="",
            ended_at=None,
        )
    audit.record("review.reopened", review, free_text={"problem": problem})
