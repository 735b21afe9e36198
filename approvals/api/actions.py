from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Router, Status
from pydantic import BaseModel, Field, StringConstraints

from approvals.api.access import ApiRequest
from approvals.api.bodies import Body, IdempotencyKey, replies
from approvals.core.actions import external_actions
from approvals.core.idempotency import make_once
from approvals.models import Action, ActionStatus, ReviewKind
from approvals.policy.vocabulary import AnyCase, Name

router = Router(tags=["actions"])

Label = Annotated[Name, StringConstraints(strip_whitespace=True)]


class ActionBody(Body):
    agent: Label = Field(description="Its name in the policy, in any letter case.")
    tool: Label
    args: dict[str, Any]
    session: Label | None = Field(
        None, description="Its actions share a spend cap. By default, one for each person."
    )
    on_behalf_of: str | None = Field(None, description="The person that the agent works for.")
    context: Any = Field(None, description="Shown to reviewers; `messages` as a conversation.")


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

    @classmethod
    def of(cls, action: Action) -> "ActionReply":
        review = action.reviews.filter(kind=ReviewKind.APPROVAL).only("action", "reason").last()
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
        )


@router.post("/actions", response=replies(201, ActionReply, 403, 409, 413))
def submit_action(
    request: ApiRequest, body: ActionBody, key: IdempotencyKey = None
) -> Status[ActionReply]:
    """Put a call to the policy. Its risk facts come from the policy's `tools` section."""
    user, asked = request.auth, [request.path, dict(body)]
    call = external_actions.Submission(**{k: v for k, v in body if v is not None})
    action_id = make_once(user, key, asked, lambda: external_actions.submit(user, call).pk)
    return Status(201, ActionReply.of(external_actions.find_action(action_id, user)))


@router.get("/actions/{id}", response=replies(200, ActionReply, 404))
def get_action(request: ApiRequest, id: UUID) -> ActionReply:
    return ActionReply.of(external_actions.find_action(id, request.auth))


@router.post("/actions/{id}/claim", response=replies(200, ActionReply, 403, 404, 409))
def claim_action(request: ApiRequest, id: UUID) -> ActionReply:
    """Succeeds once for each approval. Run the tool with exactly the arguments in the reply."""
    action = external_actions.claim(id, request.auth)
    return ActionReply.of(action).model_copy(update={"args": action.real_args})


@router.post("/actions/{id}/outcome", response=replies(200, ActionReply, 403, 404, 409, 413))
def report_outcome(request: ApiRequest, id: UUID, body: OutcomeBody) -> ActionReply:
    """Safe to repeat. An hour after a claim with no outcome, a person is asked what happened."""
    succeeded = body.status == "succeeded"
    return ActionReply.of(
        external_actions.report(id, request.auth, succeeded=succeeded, result=body.result)
    )
