"""What each kind of review allows, says, and does when it is rejected or expires.

Code asks `review.rules` rather than which kind a review is, so a new kind is one class here.
"""

from typing import TYPE_CHECKING, Any

from django.db import models

from approvals.values.changes import same
from approvals.values.text import as_text
from approvals.values.wording import choice_label

if TYPE_CHECKING:
    from approvals.models.reviews import Review


class ReviewKind(models.TextChoices):
    APPROVAL = "approval"
    QUESTION = "question"
    BREAKPOINT = "breakpoint"
    OUTPUT = "output", "Draft"
    HANDOVER = "handover"
    UNKNOWN_OUTCOME = "unknown_outcome", "Unknown outcome"
    SPOT_CHECK = "spot_check", "Spot check"
    RERUN = "rerun"


class Rejection(models.TextChoices):
    """What a graph that raised the pause itself can be told of a rejection."""

    WITH_REASON = "with_reason"
    WITHOUT_REASON = "without_reason"
    NOTHING = "nothing"  # so its run is stopped


class Rules:
    """The defaults are those of a pause that a run cannot go on from without a yes."""

    verdicts: tuple[str, ...] = ("approve", "reject")
    schema: dict[str, Any] | None = None  # in place of any that the agent gives
    is_always_full = False
    lets_a_call_run = False  # so the policy's demands for approvers apply
    blocks_its_run = True
    expires = True
    outlives_its_run = False
    agent_hears_refusal = False  # otherwise a rejection or an expiry cancels the run
    expiry_ends_action = True
    why_state_is_fixed = ""

    # On pages, in messages and in the audit log.
    why = ""
    title_lead = ""
    headings: tuple[str, str] | None = None  # while it is open, and afterwards
    agent_asks = "asks"
    in_audit_log = "{}"
    approve_label, reject_label = "Approve", "Reject"
    reason_label = "Reason, which the agent reads"
    answer_title, answer_label = "Your answer", ""  # with a label, answering is the main button
    subject, edited = "question", "arguments"

    def args(self, review: "Review") -> Any:
        """What an edit changes."""
        return review.action.args if review.action else None

    def rejection_cancels_run(self, review: "Review") -> bool:
        if review.rejection:
            return review.rejection == Rejection.NOTHING
        return self.blocks_its_run and not self.agent_hears_refusal

    def expiry_cancels_run(self, review: "Review") -> bool:
        is_heard = self.agent_hears_refusal and not self.rejection_cancels_run(review)
        return self.blocks_its_run and not is_heard

    def problems_with(self, review: "Review", answer: Any) -> dict[str, str]:
        return review.problem_with(answer)

    def answer_in_words(self, review: "Review", answer: Any) -> Any:
        """As the button that sent it was labelled."""
        labels = (label for label, value in review.buttons.items() if same(value, answer))
        return next(labels, answer if review.choices is None else choice_label(answer))


class Approval(Rules):
    verdicts = ("approve", "edit", "reject", "answer")
    lets_a_call_run = agent_hears_refusal = True
    agent_asks = "will do this if it is approved"
    answer_title = "What the agent gets instead of the tool's result"

    def problems_with(self, review: "Review", answer: Any) -> dict[str, str]:
        is_text = isinstance(answer, str) and answer.strip()
        return {} if is_text else {"answer": "Write the text that stands in for the tool's result."}


class Question(Rules):
    verdicts = ("answer", "reject")
    why = "The agent needs an answer to go on"
    headings = ("The agent has a question", "The agent had a question")
    reject_label, answer_label = "Decline", "Send the answer"


class Breakpoint(Rules):
    why = "The graph always stops here"
    agent_asks = "has stopped, and goes on if this is approved"
    approve_label = "Continue"

    def rejection_cancels_run(self, review: "Review") -> bool:
        """Unless the policy says how to write a rejection into the state."""
        return (review.state_on_verdict or {}).get("reject") is None


class Draft(Rules):
    verdicts = ("approve", "edit", "reject")
    schema = {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
        "additionalProperties": False,
    }
    agent_hears_refusal = True
    why = "The agent wants its draft checked"
    headings = ("Check this draft", "The agent's draft")
    agent_asks = "will use this draft if it is approved"
    approve_label, reject_label = "Accept", "Send back"
    reason_label = "Feedback, which the agent reads"
    subject = edited = "draft"

    def args(self, review: "Review") -> Any:
        return {"text": review.payload if review.answer is None else review.answer}


class Handover(Rules):
    verdicts = ("answer", "reject")
    is_always_full = True
    why = "The agent cannot finish this alone"
    title_lead, in_audit_log = "Stuck on: ", "a handover of {}"
    headings = ("The agent hands this over", "The agent handed this over")
    agent_asks = "has handed this over"
    answer_title, answer_label = "How you resolved it", "Resolve"

    def problems_with(self, review: "Review", answer: Any) -> dict[str, str]:
        return {} if str(answer or "").strip() else {"answer": "Say how it was resolved."}


class UnknownOutcome(Rules):
    verdicts = ("answer", "reject")
    schema = {
        "type": "object",
        "properties": {"happened": {"type": "boolean"}, "result": {}},
        "required": ["happened"],
        "additionalProperties": False,
    }
    is_always_full = True
    expires, outlives_its_run = False, True  # someone has to find out whether the money moved
    why_state_is_fixed = "The state cannot be edited while an outcome is unknown."
    why = "It may have happened, and trying again could do it twice"
    title_lead, in_audit_log = "Did it happen? ", "the unknown outcome of {}"
    agent_asks = "started this, and its result was lost"
    answer_title = "If it happened, the result to give the agent (optional)"

    def answer_in_words(self, review: "Review", answer: Any) -> Any:
        if not isinstance(answer, dict):  # it has been pruned
            return answer
        finding = "It happened" if answer["happened"] else "It did not happen"
        return f"{finding}: {as_text(answer['result'])}" if answer.get("result") else finding


class SpotCheck(Rules):
    blocks_its_run = expiry_ends_action = False
    why_state_is_fixed = "A spot check looks back, and changes nothing."
    approve_label, reject_label = "It was right", "It was wrong"
    reason_label = "What was wrong. This opens an incident"


class Rerun(Rules):
    is_always_full = lets_a_call_run = True
    expiry_ends_action = False  # cancelling the run does, and says that the tool ran in part
    why_state_is_fixed = "The state cannot be edited while a tool is part-way."
    why = "The tool paused part-way, and can go on only by starting again"
    title_lead, in_audit_log = "Start again? ", "a restart of {}"
    agent_asks = "paused part-way through this, and starts it again if that is approved"
    approve_label = "Let it start again"


RULES: dict[str, Rules] = {
    ReviewKind.APPROVAL: Approval(),
    ReviewKind.QUESTION: Question(),
    ReviewKind.BREAKPOINT: Breakpoint(),
    ReviewKind.OUTPUT: Draft(),
    ReviewKind.HANDOVER: Handover(),
    ReviewKind.UNKNOWN_OUTCOME: UnknownOutcome(),
    ReviewKind.SPOT_CHECK: SpotCheck(),
    ReviewKind.RERUN: Rerun(),
}
