"""A person decides a review: lock, check, record, and wake the run, in one transaction."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import audit
from approvals.core import grants, policy_changes, secrets, team_changes
from approvals.core.actions.rechecking import recheck_review
from approvals.core.errors import Conflict, Forbidden, Invalid, NotFound
from approvals.core.locks import LockedReview, lock_review, run_of
from approvals.core.policies import active_version, secret_names
from approvals.core.reviews import outcomes
from approvals.core.reviews.edits import apply_edit, plan_edit
from approvals.core.reviews.pace import pace_of, previous_vote
from approvals.core.reviews.permissions import has_quorum, why_not
from approvals.core.reviews.typed_values import check_storable
from approvals.core.runs.wakeups import nudge_early
from approvals.core.visibility import visibility_of
from approvals.models import Decision, Review, ReviewKind, User, Verdict
from approvals.policy.document import Policy
from approvals.sql import writes
from approvals.sql.compiled import compiled_once
from approvals.values.schemas import passwords_in
from approvals.values.secrets import references_in

MAX_REASON_LENGTH = 10_000
NO_ANSWER: Any = object()  # null is an answer


@dataclass(frozen=True)
class Ballot:
    verdict: str
    version: int
    reason: str = ""
    args: dict[str, Any] | None = None
    state: dict[str, Any] | None = None
    answer: Any = NO_ANSWER
    confirm: bool = False
    grant: grants.GrantRequest | None = None
    via: str = ""  # for the audit log, where that is not the site itself


class NeedsConfirmation(Invalid):
    def __init__(self, amount: str) -> None:
        super().__init__({"confirm": f"Confirm that you approve {amount}."})
        self.amount = amount


@writes.batched()
def decide(review_id: UUID, user: User, ballot: Ballot) -> Review:
    """Returns the review, which stays open if it needs more approvers or another look."""
    review, version = lock_review(review_id), active_version()
    if review.agent in visibility_of(user, version.policy).hidden:
        raise NotFound("There is no such review.")
    if review.is_open:
        nudge_early(run_of(review))
        recheck_review(review, version)
    if refusal := why_not(user, review, ballot.verdict):
        raise Forbidden(refusal)
    check_open(review, ballot.version)
    ballot = _with_references(review, ballot)
    _check_ballot(review, ballot)
    _take(review, user, ballot, version.policy)
    secrets.store(review.run, review.run.secrets)  # last, since it may rewrite this review
    return review


def _take(review: LockedReview, user: User, ballot: Ballot, policy: Policy) -> None:
    reason = ballot.reason.strip()

    edit = plan_edit(review, ballot.args, ballot.state)
    if ballot.grant and (edit or ballot.verdict != Verdict.APPROVE):
        raise Invalid({"grant": "Only an approval without edits can spare later reviews."})
    if ballot.grant:
        grants.check(review, ballot.grant, policy)  # before the amount is confirmed
    if edit:
        if not user.can_review:
            raise Forbidden("An agent's account cannot edit the state.")
        tier_rose = edit.raises_tier_of(review)
        apply_edit(review, edit, user, reason)
        if tier_rose or why_not(user, review, ballot.verdict):
            return
    if ballot.verdict == Verdict.APPROVE:
        _check_approval(review, ballot)
        team_changes.drop_lapsed_votes(review)

    _conclude(review, user, ballot, reason, _vote(review, user, ballot, reason))
    if ballot.grant:
        grants.give(review, user, ballot.grant, policy)


@transaction.atomic
def withdraw_vote(review_id: UUID, user: User) -> Review:
    """Take back an approval, while the review still waits for others."""
    review = lock_review(review_id)
    check_open(review)
    own = review.decisions.filter(user=user, version=review.version, verdict=Verdict.APPROVE)
    if not own.filter(withdrawn_at=None).update(withdrawn_at=timezone.now()):
        raise Conflict("You have no approval on this version to withdraw.")
    audit.record("decision.withdrawn", review, user, version=review.version)
    return review


def _conclude(
    review: LockedReview, user: User, ballot: Ballot, reason: str, decisions: list[Decision]
) -> None:
    if review.is_spot_check:
        was_right = ballot.verdict == Verdict.APPROVE
        outcomes.judge_spot_check(review, user, was_right=was_right, reason=reason)
    elif ballot.verdict == Verdict.REJECT:
        outcomes.reject(review, user, reason)
    elif ballot.verdict == Verdict.SAME:
        outcomes.merge(review, user, reason)
    elif ballot.verdict == Verdict.ANSWER:
        outcomes.answer(review, user, ballot.answer, reason)
    elif has_quorum(review):
        outcomes.approve(review, user, _guidance(review, decisions))
    else:
        _end_own_claim(review, user)


def _guidance(review: Review, decisions: list[Decision]) -> str:
    """What was written with each approval of this version, and with the edit that made it."""
    wanted = [(Verdict.APPROVE, review.version), (Verdict.EDIT, review.version - 1)]
    said = (d for d in decisions if (d.verdict, d.version) in wanted and not d.withdrawn_at)
    return "\n".join(dict.fromkeys(decision.reason for decision in said if decision.reason))


def _end_own_claim(review: Review, user: User) -> None:
    """Release the voter's claim, or the next approver would leave the review alone."""
    if review.claimed_by == user:
        review.update(assignee=None, claim_expires_at=None)
        audit.record("review.unclaimed", review, user)


def check_open(review: Review, version: int | None = None) -> None:
    if not review.is_open:
        last = review.decisions.select_related("user").last()
        if last and review.is_merged:
            raise Conflict(f"{last.user} has already said that this is the same as before.")
        if last and review.is_spot_check and review.status != "expired":
            raise Conflict(f"{last.user} has already checked this: {review.outcome.lower()}.")
        if last and review.status not in ("expired", "cancelled"):
            raise Conflict(f"{last.user} has already {review.status} this.")
        raise Conflict(f"This review is closed. {review.reason}")
    if review.is_overdue:
        raise Conflict("This review is past its deadline.")
    if version is not None and version != review.version:
        edit = review.decisions.filter(verdict=Verdict.EDIT, version=review.version - 1).last()
        changed = f"{edit.user} has edited this" if edit else "This has changed"
        raise Conflict(f"{changed}: it is now version {review.version}, not {version}.")


def _with_references(review: Review, ballot: Ballot) -> Ballot:
    """The agent gets real values, so an answer may refer only to secrets that it asked about."""
    answer, hide = ballot.answer, review.run.secrets.hide
    if answer is not NO_ANSWER:
        asked = references_in([review.prompt, review.payload, review.choices, review.buttons])
        if not references_in(answer) <= asked:
            raise Invalid({"answer": "It holds a masked secret that is not in the question."})
        typed = passwords_in(answer, review.schema or {})
        answer = hide(answer, secret_names(review.agent), known=typed, has_references=True)
    return replace(ballot, answer=answer, reason=hide(ballot.reason))


def _check_ballot(review: Review, ballot: Ballot) -> None:
    offered = [verdict for verdict in review.verdicts if verdict != "edit"]
    if "edit" in review.verdicts and "approve" not in offered:
        offered.append("approve")
    if ballot.verdict not in offered:
        raise Invalid({"verdict": f"This review takes {' or '.join(offered)}."})
    if len(ballot.reason) > MAX_REASON_LENGTH:
        raise Invalid({"reason": f"Use {MAX_REASON_LENGTH:,} characters or fewer."})
    if ballot.args is not None and ballot.verdict != Verdict.APPROVE:
        raise Invalid({"args": "Edited arguments go with the verdict approve."})
    if ballot.verdict == Verdict.ANSWER:
        _check_answer(review, ballot.answer)
    elif ballot.answer not in (NO_ANSWER, None):
        raise Invalid({"answer": "An answer goes with the verdict answer."})
    if ballot.verdict == Verdict.REJECT and not ballot.reason.strip():
        raise Invalid({"reason": "Say why."})
    if ballot.state and ballot.verdict in (Verdict.REJECT, Verdict.SAME):
        raise Invalid({"state": f"A state edit cannot go with the verdict {ballot.verdict}."})


def _check_answer(review: Review, answer: Any) -> None:
    if answer is NO_ANSWER:
        raise Invalid({"answer": "This is required."})
    if review.choices is None and not review.run.elsewhere:
        check_storable(review.run.reveal(answer), "answer")
    if errors := review.rules.problems_with(review, answer):
        raise Invalid(errors)


def _check_approval(review: Review, ballot: Ballot) -> None:
    action = review.action
    if "approve" not in review.verdicts and not (action and action.was_edited):
        raise Invalid({"args": "The agent accepts this only with an edit."})
    if action and review.needs_confirmation and not ballot.confirm:
        raise NeedsConfirmation(action.shown_cost)


def _vote(review: Review, user: User, ballot: Ballot, reason: str) -> list[Decision]:
    """Returns all the review's decisions."""
    earlier = _decisions_on(review.pk)
    standing = (d for d in earlier if d.verdict != Verdict.EDIT and not d.withdrawn_at)
    if any((d.user_id, d.version) == (user.pk, review.version) for d in standing):
        raise Conflict("You have already approved this version. It needs someone else.")
    vote = Decision(
        review=review,
        version=review.version,
        user=user,
        verdict=ballot.verdict,
        reason=reason,
        answer=ballot.answer if ballot.verdict == Verdict.ANSWER else None,
        **pace_of(review, ballot.verdict, timezone.now(), previous_vote(user)),
    )
    writes.insert(vote)
    if not review.is_spot_check:  # there nothing is decided: closing it records the finding
        action = review.action
        what = {"action": str(action), **audit.cost_of(action)} if action else {}
        what |= {"via": ballot.via} if ballot.via else {}
        audit.record(
            "decision.made", review, user, verdict=ballot.verdict, version=review.version, **what
        )
    return [*earlier, vote]


@compiled_once
def _decisions_on(review_id: UUID) -> QuerySet[Decision]:
    return Decision.objects.filter(review=review_id).defer("answer", "before", "after")


@transaction.atomic
def always_rerun(review: Review, user: User, ballot: Ballot) -> Review:
    """Approve, and declare the agent's tool `resumable` so that nobody is asked again."""
    if not user.is_staff or review.kind != ReviewKind.RERUN:
        raise Forbidden("Only an admin can declare a tool resumable, from a rerun's page.")
    name = f"{review.agent}.{review.tool}"
    policy_changes.change_entry(
        "tools", name, lambda _: {"resumable": True}, user, f"{name} is resumable"
    )
    return decide(review.pk, user, ballot)
