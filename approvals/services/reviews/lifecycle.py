"""Find, open and close reviews. Whatever changes one expects its run to be locked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils import timezone

from approvals.models import Action, Quorum, Review, ReviewKind, ReviewStatus, Run, User
from approvals.policy.document import Policy
from approvals.policy.vocabulary import Tier
from approvals.services import audit
from approvals.services.accounts import group_named
from approvals.services.errors import NotFound
from approvals.services.policies import active_policy
from approvals.services.runs.steps import latest_step_number
from approvals.values.text import one_line

VERDICTS: dict[str, tuple[str, ...]] = {
    ReviewKind.APPROVAL: ("approve", "edit", "reject", "answer"),
    ReviewKind.QUESTION: ("answer", "reject"),
    ReviewKind.BREAKPOINT: ("approve", "reject"),
    ReviewKind.OUTPUT: ("approve", "edit", "reject"),
    ReviewKind.HANDOVER: ("answer", "reject"),
    ReviewKind.UNKNOWN_OUTCOME: ("answer", "reject"),
    ReviewKind.SPOT_CHECK: ("approve", "reject"),
}
_WHY = {
    ReviewKind.QUESTION: "The agent needs an answer to go on",
    ReviewKind.BREAKPOINT: "The graph always stops here",
    ReviewKind.OUTPUT: "The agent wants its draft checked",
    ReviewKind.HANDOVER: "The agent cannot finish this alone",
    ReviewKind.UNKNOWN_OUTCOME: "It may have happened, and trying again could do it twice",
}
_DRAFT = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "required": ["text"],
    "additionalProperties": False,
}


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
    raised_by_graph: bool = False
    in_subgraph: bool = False
    subgraph_state: Any = None


def find_review(review_id: UUID, user: User) -> Review:
    if review := Review.objects.visible_to(user).with_details().filter(pk=review_id).first():
        return review
    raise NotFound("There is no such review.")


def open_review(run: Run, request: ReviewRequest, action: Action | None = None) -> Review:
    policy = active_policy()
    kind = ReviewKind(request.kind)
    review = Review(
        run=run,
        action=action,
        key=request.key,
        kind=kind,
        agent=run.agent,
        tool=action.tool if action else "",
        prompt=request.prompt,
        payload=request.payload,
        verdicts=list(VERDICTS[kind] if request.verdicts is None else request.verdicts),
        schema=_DRAFT if kind == ReviewKind.OUTPUT else request.schema,
        choices=request.choices,
        raised_by_graph=request.raised_by_graph,
        tier="full" if kind in (ReviewKind.HANDOVER, ReviewKind.UNKNOWN_OUTCOME) else request.tier,
        reasons=[*request.reasons, _WHY[kind]] if kind in _WHY else [*request.reasons],
        checkpoint=request.checkpoint,
        in_subgraph=request.in_subgraph,
        subgraph_state=request.subgraph_state,
    )
    _apply_agent_settings(review, policy)
    schedule(review, policy, review.created_at)
    describe(review)
    review.save(force_insert=True)
    demand_approvers(review)
    audit.record("review.opened", review, review_kind=kind.value, tier=review.tier)
    return review


def schedule(review: Review, policy: Policy, now: datetime) -> None:
    if review.is_spot_check:  # nothing waits for it, so nobody is chased
        review.urgent_at = review.expires_at = now + policy.review.expire_after
        return
    timing = policy.review
    review.remind_at = now + timing.remind_after
    review.escalate_at = now + timing.escalate_after
    never_expires = review.kind == ReviewKind.UNKNOWN_OUTCOME
    review.expires_at = None if never_expires else now + timing.expire_after
    review.urgent_at = review.expires_at or now


def describe(review: Review) -> None:
    """Set the fields that follow from the review's action, or from its prompt."""
    action, secrets = review.action, review.run.secrets
    if action is None:
        text = review.payload if review.kind == ReviewKind.OUTPUT else review.prompt
        review.title = one_line(secrets.mask(text), 160) or review.get_kind_display()
    else:
        lead = {ReviewKind.HANDOVER: "Stuck on: ", ReviewKind.UNKNOWN_OUTCOME: "Did it happen? "}
        review.title = lead.get(ReviewKind(review.kind), "") + str(action)
    if action and review.kind == ReviewKind.APPROVAL:
        assessment = action.assessment
        review.tier, review.score = assessment.tier, assessment.score
        review.reasons = list(assessment.reasons)
        review.independent, review.needs_confirmation = assessment.independent, assessment.confirm
    elif action and review.is_spot_check:
        review.score = action.score
    searchable = [review.title, review.tool, review.run.on_behalf_of, review.run.title]
    searchable += [review.prompt, review.args or ""]
    review.keywords = " ".join(_searchable(review, part) for part in searchable)


def _searchable(review: Review, value: Any) -> str:
    return one_line(review.run.secrets.mask(value), 2_000).casefold()


def demand_approvers(review: Review) -> None:
    if review.action and review.kind == ReviewKind.APPROVAL:
        Quorum.objects.bulk_create(
            Quorum(review=review, count=d.count, group=group_named(d.group) if d.group else None)
            for d in review.action.assessment.approvers
        )


def close_review(
    review: Review, status: ReviewStatus, actor: audit.Actor, reason: str = "", **fields: Any
) -> None:
    review.move_to(
        status,
        closed_at=timezone.now(),
        step=latest_step_number(review.run),
        reason=reason,
        problem="",
        keywords=f"{review.keywords} {_searchable(review, reason)}",
        **fields,
    )
    audit.record(f"review.{status}", review, actor, version=review.version)


def _apply_agent_settings(review: Review, policy: Policy) -> None:
    settings = policy.agent(review.agent)
    if review.kind == ReviewKind.QUESTION:
        review.requester_answers = settings.requester_answers
        if settings.answers and review.raised_by_graph and review.choices is None:
            review.buttons = dict(settings.answers)
    elif review.kind == ReviewKind.BREAKPOINT and settings.breakpoint:
        review.state_on_verdict = settings.breakpoint.model_dump(mode="json")
