"""Find, open and close reviews. Whatever changes one expects its run to be locked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from django.utils import timezone

from approvals.models import Action, Quorum, Review, ReviewKind, ReviewStatus, Run, User, Verdict
from approvals.models.reviews import FINDING_EVENTS
from approvals.policy.document import Policy
from approvals.policy.rows import AgentEntry
from approvals.policy.vocabulary import Tier
from approvals.services import audit
from approvals.services.accounts import group_named
from approvals.services.errors import NotFound
from approvals.services.policies import active_policy
from approvals.services.reviews.agent_settings import apply_agent_settings
from approvals.services.runs.steps import latest_step_number, state_under_review
from approvals.values.answers import ExpectedAnswer
from approvals.values.changes import same
from approvals.values.pending import in_short
from approvals.values.text import one_line
from approvals.values.wording import in_a_line, labelled, summary_of

VERDICTS: dict[str, tuple[str, ...]] = {
    ReviewKind.APPROVAL: ("approve", "edit", "reject", "answer"),
    ReviewKind.QUESTION: ("answer", "reject"),
    ReviewKind.BREAKPOINT: ("approve", "reject"),
    ReviewKind.OUTPUT: ("approve", "edit", "reject"),
    ReviewKind.HANDOVER: ("answer", "reject"),
    ReviewKind.UNKNOWN_OUTCOME: ("answer", "reject"),
    ReviewKind.SPOT_CHECK: ("approve", "reject"),
    ReviewKind.RERUN: ("approve", "reject"),
}
_WHY = {
    ReviewKind.QUESTION: "The agent needs an answer to go on",
    ReviewKind.BREAKPOINT: "The graph always stops here",
    ReviewKind.OUTPUT: "The agent wants its draft checked",
    ReviewKind.HANDOVER: "The agent cannot finish this alone",
    ReviewKind.UNKNOWN_OUTCOME: "It may have happened, and trying again could do it twice",
    ReviewKind.RERUN: "The tool paused part-way, and can go on only by starting again",
}
_ALWAYS_FULL = (ReviewKind.HANDOVER, ReviewKind.UNKNOWN_OUTCOME, ReviewKind.RERUN)
LETS_A_CALL_RUN = (ReviewKind.APPROVAL, ReviewKind.RERUN)
_TITLE_LEADS: dict[str, str] = {
    ReviewKind.HANDOVER: "Stuck on: ",
    ReviewKind.UNKNOWN_OUTCOME: "Did it happen? ",
    ReviewKind.RERUN: "Start again? ",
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
    buttons: dict[str, Any] | None = None  # the graph's own labels for its choices
    rejection: str = ""
    identity: dict[str, Any] | None = None
    earlier: dict[str, Any] | None = None
    node: str = ""
    code: str = ""
    expected: ExpectedAnswer | None = None
    pending: dict[str, Any] | None = None
    id: UUID | None = None


def find_review(review_id: UUID, user: User) -> Review:
    if review := Review.objects.visible_to(user).with_details().filter(pk=review_id).first():
        return review
    raise NotFound("There is no such review.")


def open_review(run: Run, request: ReviewRequest, action: Action | None = None) -> Review:
    policy = active_policy()
    kind, settings = ReviewKind(request.kind), policy.agent(run.agent)
    review = Review(
        id=request.id or uuid4(),
        run=run,
        action=action,
        key=request.key,
        kind=kind,
        agent=run.agent,
        tool=action.tool if action else "",
        payload=request.payload,
        verdicts=list(VERDICTS[kind] if request.verdicts is None else request.verdicts),
        raised_by_graph=request.raised_by_graph,
        identity=request.identity,
        earlier=request.earlier,
        pending=request.pending,
        requester_answers=kind == ReviewKind.QUESTION and settings.requester_answers,
        tier="full" if kind in _ALWAYS_FULL else request.tier,
        reasons=[*request.reasons, _WHY[kind]] if kind in _WHY else [*request.reasons],
        checkpoint=request.checkpoint,
        in_subgraph=request.in_subgraph,
        subgraph_state=request.subgraph_state,
    )
    if request.earlier and request.earlier["same"]:
        review.verdicts.append(Verdict.SAME.value)
    set_form(review, request, settings)
    schedule(review, policy, review.created_at)
    describe(review)
    review.save(force_insert=True)
    demand_approvers(review)
    audit.record("review.opened", review, review_kind=kind.value, tier=review.tier)
    return review


def set_form(review: Review, request: ReviewRequest, settings: AgentEntry) -> None:
    """Set how the review is answered."""
    review.prompt, review.node, review.code = request.prompt, request.node, request.code
    review.schema = _DRAFT if review.kind == ReviewKind.OUTPUT else request.schema
    review.choices, review.buttons = request.choices, request.buttons or {}
    review.rejection = request.rejection
    if review.is_plain_question and request.expected:
        review.expected = request.expected.to_json()
    apply_agent_settings(review, settings)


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
        if review.pending:
            text = f"{text}: {in_short(secrets.mask(review.pending))}"
        review.title = one_line(secrets.mask(text), 160) or review.get_kind_display()
    else:
        review.title = _TITLE_LEADS.get(review.kind, "") + str(action)
    if action and review.kind == ReviewKind.APPROVAL:
        assessment = action.assessment
        review.tier, review.score = assessment.tier, assessment.score
        review.reasons = list(assessment.reasons)
        review.independent, review.needs_confirmation = assessment.independent, assessment.confirm
    elif action and review.kind == ReviewKind.RERUN:
        review.independent = action.assessment.independent
    elif action and review.is_spot_check:
        review.score = action.score
    review.keywords = keywords_of(review)


def keywords_of(review: Review) -> str:
    """The text that a search looks in, with the secrets that are known by now masked."""
    run, args = review.run, review.run.secrets.mask(review.args or {})
    texts = [review.title, review.tool, run.on_behalf_of, run.title, review.prompt, args or ""]
    if review.kind == ReviewKind.APPROVAL:
        texts.append(in_a_line(labelled(args, review.schema or {})))
    elif review.kind == ReviewKind.BREAKPOINT:  # whose row shows its state
        texts.append(in_a_line(summary_of(run.secrets.mask(state_under_review(review)))))
    texts += _closing_words(review, review.status, review.reason, review.answer)
    return " ".join(_searchable(review, text) for text in texts)


def _closing_words(review: Review, status: str, reason: str, answer: Any) -> list[Any]:
    if status != ReviewStatus.ANSWERED:
        return [reason]
    if review.kind == ReviewKind.UNKNOWN_OUTCOME and isinstance(answer, dict):
        return [reason, answer.get("result", "")]
    pressed = [text for text, value in review.buttons.items() if same(value, answer)]
    return [reason, answer, *pressed]


def _searchable(review: Review, value: Any) -> str:
    return one_line(review.run.secrets.mask(value), 2_000).casefold()


def demand_approvers(review: Review) -> None:
    if review.action and review.kind in LETS_A_CALL_RUN:
        Quorum.objects.bulk_create(
            Quorum(review=review, count=d.count, group=group_named(d.group) if d.group else None)
            for d in review.action.assessment.approvers
        )


def close_review(
    review: Review, status: ReviewStatus, actor: audit.Actor, reason: str = "", **fields: Any
) -> None:
    closing = _closing_words(review, status, reason, fields.get("answer"))
    review.move_to(
        status,
        closed_at=timezone.now(),
        step=latest_step_number(review.run),
        reason=reason,
        problem="",
        keywords=" ".join([review.keywords, *(_searchable(review, text) for text in closing)]),
        **fields,
    )
    finding = FINDING_EVENTS.get(status) if review.is_spot_check else None
    audit.record(finding or f"review.{status}", review, actor, version=review.version)
