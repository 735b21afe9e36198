"""A press of a button, or a form that it opened, put to the same checks as on the page."""

import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from approvals.core.errors import Conflict, Forbidden
from approvals.core.reviews.decisions import Ballot, NeedsConfirmation, check_open, decide
from approvals.core.reviews.lifecycle import find_review
from approvals.core.reviews.noticing import Noticed, having_noticed
from approvals.core.reviews.permissions import why_not
from approvals.integrations.slack.messages import Block, paragraph, plain, reject_label
from approvals.integrations.slack.offers import Offer, offer_for
from approvals.models import Review, User, Verdict
from approvals.values.answers import MAY_BE_A_YES
from approvals.values.text import one_line

FIELD, FORM = "typed", "decision"
LONGEST_TYPED = 3_000  # Slack's own limit
_UNKNOWN = "That button is not one that this review offers."


@dataclass(frozen=True)
class Press:
    """`seen` is the review, its version and the colleagues' news that the message showed."""

    user: User
    action: str
    seen: str

    def take(self) -> Block | None:
        """Decides, or returns the form that asks for what is missing."""
        review, offer = self._checked()
        if self.action == "approve" and offer.approves:
            try:
                self._decide(review, Verdict.APPROVE)
            except NeedsConfirmation as asked:
                text = f"This action costs {asked.amount}. Confirm the amount to approve it."
                return self._form(review, "Yes, approve", paragraph(text), amount=asked.amount)
        elif self.action == "reject":
            stops = review.rejection_cancels_run
            label = "Why the run is stopped" if stops else review.rules.reason_label
            return self._form(review, reject_label(review), _input(label))
        elif self.action == "write" and offer.takes_text:
            return self._form(review, "Send the answer", _input("Your answer"))
        else:
            self._decide(review, Verdict.ANSWER, answer=self._ready_answer(offer))
        return None

    def submit(self, typed: str, amount: str) -> None:
        review, offer = self._checked()
        if self.action == "approve" and offer.approves:
            is_confirmed = review.action is not None and review.action.shown_cost == amount
            self._decide(review, Verdict.APPROVE, confirm=is_confirmed)
        elif self.action == "reject":
            self._decide(review, Verdict.REJECT, reason=typed)
        elif self.action == "write" and offer.takes_text and typed.strip():
            if review.may_take_for_a_yes(typed):
                raise Conflict(f"{MAY_BE_A_YES} Stop the run, or send it from the review's page.")
            self._decide(review, Verdict.ANSWER, answer=typed)
        else:
            raise Conflict("Write an answer first." if self.action == "write" else _UNKNOWN)

    def _checked(self) -> tuple[Review, Offer]:
        review_id, version, _ = self._parts()
        review = find_review(review_id, self.user)
        verdict = Verdict.REJECT if self.action == "reject" else Verdict.APPROVE
        if refusal := why_not(self.user, review, verdict):
            raise Forbidden(refusal)
        check_open(review, version)
        if (offer := offer_for(review)).only_on_page:
            raise Forbidden(f"{offer.only_on_page} Decide it on its page.")
        return review, offer

    def _decide(self, review: Review, verdict: str, **given: Any) -> None:
        _, version, noticed = self._parts()
        with having_noticed(review.pk, self.user, noticed):
            decide(review.pk, self.user, Ballot(verdict, version, via="Slack", **given))

    def _parts(self) -> tuple[UUID, int, Noticed]:
        try:
            review_id, version, noticed = self.seen.split(":")
            return UUID(review_id), int(version), Noticed.parse(noticed)
        except ValueError:
            raise Conflict(_UNKNOWN) from None

    def _ready_answer(self, offer: Offer) -> Any:
        answers = {f"answer:{index}": value for index, (_, value) in enumerate(offer.answers)}
        if self.action not in answers:
            raise Conflict(_UNKNOWN)
        return answers[self.action]

    def _form(self, review: Review, button: str, block: Block, amount: str = "") -> Block:
        return notice(one_line(str(review), 160), block) | {
            "callback_id": FORM,
            "submit": plain(button),
            "private_metadata": json.dumps([self.action, self.seen, amount]),
        }


def notice(text: str, *more: Block) -> Block:
    return {"type": "modal", "title": plain("HITL Review"), "blocks": [paragraph(text), *more]}


def _input(label: str) -> Block:
    box = {"type": "plain_text_input", "action_id": FIELD, "multiline": True}
    box["max_length"] = LONGEST_TYPED
    return {"type": "input", "block_id": FIELD, "label": plain(label), "element": box}
