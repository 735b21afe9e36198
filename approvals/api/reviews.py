from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictBool, StrictInt

from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.api.paging import Page, PageQuery, later_than, next_page
from approvals.core.idempotency import make_once
from approvals.core.reviews.decisions import NO_ANSWER, Ballot, decide
from approvals.core.reviews.lifecycle import find_review
from approvals.core.runs.steps import state_under_review
from approvals.core.visibility import visibility_of
from approvals.models import Action, Review, ReviewKind, ReviewStatus, User
from approvals.policy.vocabulary import AnyCase
from approvals.retention.erasing import REMOVED

router = Router(tags=["reviews"])


class Earlier(BaseModel):
    tool: str | None
    args: dict[str, Any] | None
    payload: Any
    status: str

    @classmethod
    def of(cls, item: Action | Review) -> "Earlier":
        payload = item.payload if isinstance(item, Review) else None
        return cls(tool=item.tool or None, args=item.args, payload=payload, status=item.status)


class SecondOpinion(BaseModel):
    p_wrong: float = Field(description="A language model's estimate that the call is wrong.")
    why: str


class ReviewReply(BaseModel):
    id: UUID
    run: UUID
    kind: ReviewKind
    status: ReviewStatus
    version: int
    tool: str | None
    args: dict[str, Any] | None
    payload: Any
    choices: list[Any] | None
    state: Any
    tier: str
    score: float | None
    reasons: list[str]
    expires_at: datetime | None
    earlier: list[Earlier] = Field(description="What its step did before, which this may repeat.")
    second_opinion: SecondOpinion | None = Field(
        description="For reviewers, once it has come. Null while it is hidden, and after an edit."
    )

    @classmethod
    def of(cls, review: Review, user: User) -> "ReviewReply":
        opinion = review.opinion if user.can_read else None
        state = state_under_review(review)
        if review.is_open and review.state_edit:
            state = state | review.state_edit  # what an approval of this version would set
        expected, choices = review.expected_answer, review.choices
        if expected and not expected.takes_text:
            choices = list(review.buttons.values())
        missing = review.opinion and review.opinion.problem
        return cls(
            id=review.pk,
            run=review.run_id,
            kind=ReviewKind(review.kind),
            status=ReviewStatus(review.status),
            version=review.version,
            tool=review.tool or None,
            args=review.args,
            payload=review.payload,
            choices=choices,
            state=REMOVED if review.run.pruned_at else state,
            tier=review.tier,
            score=None if review.score is None else float(review.score),
            reasons=[*filter(None, [review.problem, missing, *review.reasons])],
            expires_at=review.expires_at,
            earlier=[Earlier.of(item) for item in review.left_out],
            second_opinion=SecondOpinion.model_validate(opinion, from_attributes=True)
            if opinion and opinion.is_shown
            else None,
        )


class ReviewFilter(PageQuery):
    status: Annotated[ReviewStatus | None, AnyCase] = None
    run: UUID | None = None
    after: UUID | None = Field(None, description="The id of the last review already seen.")


class ReviewPage(Page):
    items: list[ReviewReply]


class DecisionBody(Body):
    verdict: Annotated[Literal["approve", "reject", "answer", "same"], AnyCase]
    version: StrictInt = Field(description="The version that was looked at.")
    reason: str | None = Field(None, description="Required to reject. The agent reads it.")
    args: dict[str, Any] | None = Field(None, description="The whole edited set.")
    state: dict[str, Any] | None = Field(None, description="State keys and their new values.")
    answer: Any = None
    confirm: StrictBool | None = Field(None, description="The second confirmation of a cost.")

    def ballot(self) -> Ballot:
        answer = self.answer if "answer" in self.model_fields_set else NO_ANSWER
        reason, confirm = self.reason or "", bool(self.confirm)
        return Ballot(self.verdict, self.version, reason, self.args, self.state, answer, confirm)


@router.get("/reviews", response=replies(200, ReviewPage, 404))
def list_reviews(request: ApiRequest, wanted: Query[ReviewFilter]) -> ReviewPage:
    """The oldest first. An agent's account sees those of its own runs."""
    reviews = (
        visibility_of(request.auth)
        .reviews()
        .filter(**wanted.model_dump(include={"status", "run"}, exclude_none=True))
    )
    if wanted.after:
        reviews = reviews.filter(later_than(find_review(wanted.after, request.auth)))
    reviews = reviews.select_related("run", "action__opinion").prefetch_related("run__steps")
    found = list(reviews[: wanted.limit + 1])
    items = [ReviewReply.of(review, request.auth) for review in found[: wanted.limit]]
    return ReviewPage(items=items, next=next_page(request, found, wanted.limit, lambda r: r.pk))


@router.get("/reviews/{id}", response=replies(200, ReviewReply, 404))
def get_review(request: ApiRequest, id: UUID) -> ReviewReply:
    return ReviewReply.of(find_review(id, request.auth), request.auth)


@router.post("/reviews/{id}/decisions", response=replies(201, ReviewReply, 403, 404, 409, 413))
def decide_review(
    request: ApiRequest, id: UUID, body: DecisionBody, key: IdempotencyKey = None
) -> Status[ReviewReply]:
    """The review stays open if it needs more approvers, or if an edit raised its tier."""
    user, asked = request.auth, [request.path, body.model_dump(exclude_unset=True)]
    if not key:
        return Status(201, ReviewReply.of(decide(id, user, body.ballot()), user))
    make_once(user, key, asked, lambda: decide(id, user, body.ballot()).pk)
    return Status(201, ReviewReply.of(find_review(id, user), user))
