"""A review's title, its gist, and the text that a search looks in: stored, for the lists."""

from typing import Any

from approvals.core.runs.steps import state_under_review
from approvals.models import Review, ReviewKind, ReviewStatus
from approvals.values.changes import same
from approvals.values.gists import gist_of, values_in
from approvals.values.pending import in_short
from approvals.values.text import one_line
from approvals.values.wording import in_a_line, labelled, summary_of


def title_of(review: Review) -> str:
    if review.action:
        return review.rules.title_lead + str(review.action)
    text = review.payload if review.kind == ReviewKind.OUTPUT else review.prompt
    if review.kind == ReviewKind.UNKNOWN_OUTCOME:  # its prompt may only say where to look
        text = review.payload or text
    if review.pending:
        text = f"{text}: {in_short(review.pending)}"
    return one_line(text, 160) or review.get_kind_display()


def gist_for(review: Review) -> dict[str, Any] | None:
    if review.action:
        return gist_of(review.action.args)
    if review.kind != ReviewKind.BREAKPOINT:
        return None
    state = state_under_review(review)
    return gist_of(summary_of(state | review.state_edit if review.state_edit else state))


def keywords_of(review: Review) -> str:
    run, args = review.run, review.args or {}
    texts = [review.title, review.tool, run.title, review.prompt, args or ""]
    if review.kind == ReviewKind.APPROVAL:
        texts.append(in_a_line(labelled(args, review.schema or {})))
    elif review.kind == ReviewKind.BREAKPOINT:  # whose row shows its state
        texts.append(in_a_line(values_in(review.gist)))
    return f"{_folded(texts)} {closing_words(review, review.status, review.reason, review.answer)}"


def closing_words(review: Review, status: str, reason: str, answer: Any) -> str:
    if status != ReviewStatus.ANSWERED:
        return _folded([reason])
    if review.kind == ReviewKind.UNKNOWN_OUTCOME and isinstance(answer, dict):
        return _folded([reason, answer.get("result", "")])
    pressed = [text for text, value in review.buttons.items() if same(value, answer)]
    return _folded([reason, answer, *pressed])


def _folded(values: list[Any]) -> str:
    return " ".join(one_line(value, 2_000).casefold() for value in values)
