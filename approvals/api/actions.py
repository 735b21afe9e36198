from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StringConstraints

from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.api.errors import reply_to
from approvals.core.actions import external_actions
from approvals.core.actions.notes import reviewers_note
from approvals.core.idempotency import KeyTaken, make_once
from approvals.models import Action, ActionStatus, ReviewKind
from approvals.policy.vocabulary import AnyCase, Name

LONGEST_WAIT_SECONDS = 50
LONGEST_TIMEOUT_SECONDS = 365 * 86_400

router = Router(tags=["actions"])

Label = Annotated[Name, StringConstraints(strip_whitespace=True)]


Wait = Annotated[
    float,
    Query(ge=0, le=LONGEST_WAIT_SECONDS, description="Seconds to wait while it is pending."),
]
Reports = Annotated[bool, Query(description="False if no outcome will be reported.")]


class ActionBody(Body):
    agent: Label = Field(description="Its name in the policy, in any letter case.")
    tool: Label
    args: dict[str, Any]
    session: Label | None = Field(
        None, description="Its actions share a spend cap. By default, one for each person."
    )
    on_behalf_of: str | None = Field(None, description="The person that the agent works for.")
    context: Any = Field(None, description="Shown to reviewers; `messages` as a conversation.")
    timeout: float | None = Field(
        None,
        gt=0,
        le=LONGEST_TIMEOUT_SECONDS,
        description="Seconds for which the caller will wait. Its review expires by then.",
    )
    secret_args: dict[Label, list[Label]] | None = Field(
        None, description="For each tool, arguments to hide, beside those that the policy names."
    )


class OutcomeBody(Body):
    status: Annotated[Literal["succeeded", "failed"], AnyCase]
    result: Any = Field(None, description="What the tool returned, or its error.")


class ActionReply(BaseModel):
    id: UUID
    status: ActionStatus
    args: dict[str, Any] = Field(description="With any edits. Secrets are masked, but in a claim.")
    reason: str | None = Field(description="Why it was refused or is held, or a reviewer's words.")
    review: UUID | None
    result: Any = Field(description="A reviewer's answer, or the result that was reported.")
    note: str | None = Field(description="For the model: what a reviewer changed or advised.")

    @classmethod
    def of(cls, action: Action) -> "ActionReply":
        approvals = action.reviews.filter(kind=ReviewKind.APPROVAL)
        review = approvals.only("action", "kind", "status", "reason").last()
        status, reason = ActionStatus(action.status), action.reason or (review and review.reason)
        if action.held:  # it must not read as approved, since a claim is optional
            status, reason = ActionStatus.PENDING, external_actions.HELD
        elif status == ActionStatus.ANSWERED:
            reason = action.result
        return cls(
            id=action.pk,
            status=status,
            args=action.args,
            reason=reason or None,
            review=review.pk if review else None,
            result=action.result,
            note=reviewers_note(action, [review] if review else []) or None,
        )


@router.post("/actions", response=replies(201, ActionReply, 403, 409, 413))
def submit_action(
    request: ApiRequest, body: ActionBody, key: IdempotencyKey = None
) -> Status[ActionReply] | HttpResponse:
    """Put a call to the policy. Its risk facts come from the policy's `tools` section."""
    user, fields = request.auth, dict(body)
    call = external_actions.Submission(**{k: v for k, v in fields.items() if v is not None})
    del fields["timeout"], fields["secret_args"]  # a retry may have less time left, or know more
    try:
        action_id = make_once(
            user, key, [request.path, fields], lambda: external_actions.submit(user, call).pk
        )
    except KeyTaken as taken:
        reply = reply_to(taken)
        reply["Location"] = f"{request.path}/{taken.made}"
        return reply
    return Status(201, ActionReply.of(external_actions.find_action(action_id, user)))


@router.get("/actions/{id}", response=replies(200, ActionReply, 404))
def get_action(request: ApiRequest, id: UUID, wait: Wait = 0) -> ActionReply:
    """With `wait`, it answers as soon as the action stops being pending."""
    # `hitl_site.web.long_polling` does the waiting, outside this thread.
    return ActionReply.of(external_actions.find_action(id, request.auth))


@router.post("/actions/{id}/cancel", response=replies(200, ActionReply, 403, 404, 409))
def cancel_action(request: ApiRequest, id: UUID) -> ActionReply:
    """Withdraw an action that has not been claimed. Its review closes. Safe to repeat."""
    return ActionReply.of(external_actions.cancel(id, request.auth))


@router.post("/actions/{id}/claim", response=replies(200, ActionReply, 403, 404, 409))
def claim_action(
    request: ApiRequest, id: UUID, key: IdempotencyKey = None, reports: Reports = True
) -> ActionReply:
    """Succeeds once for each approval. Run the tool with exactly the arguments in the reply."""
    action = external_actions.claim(id, request.auth, key, reports=reports)
    reply = ActionReply.of(action)
    return reply.model_copy(
        update={"args": action.real_args, "note": action.run.reveal(reply.note)}
    )


@router.post("/actions/{id}/outcome", response=replies(200, ActionReply, 403, 404, 409, 413))
def report_outcome(request: ApiRequest, id: UUID, body: OutcomeBody) -> ActionReply:
    """Safe to repeat. An hour after a claim with no outcome, a person is asked what happened."""
    succeeded = body.status == "succeeded"
    return ActionReply.of(
        external_actions.report(id, request.auth, succeeded=succeeded, result=body.result)
    )
