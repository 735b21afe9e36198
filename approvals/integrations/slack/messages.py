"""A review in Slack's blocks.

Whatever an agent or a person wrote goes in a rich text element, where Slack reads no markup, link
or mention.
"""

from typing import Any

from approvals.core.reviews.noticing import Noticed
from approvals.integrations import inert, wording
from approvals.integrations.links import link
from approvals.integrations.slack.offers import Offer, offer_for
from approvals.models import Review, ReviewStatus, Topic
from approvals.values.text import one_line, spell_out

Block = dict[str, Any]

MOST_REASONS = 5
WITHHELD = {"text": "This review is no longer shown in this channel.", "blocks": []}


def message_for(review: Review) -> dict[str, Any]:
    offer, title = offer_for(review), _line(str(review), 160)
    person = review.run.shown_person
    who = _line(f"From {review.agent}{f' for {person}' if person else ''}", 250)
    parts = [_section(_text(title, bold=True), _text(f"\n{who}"))]
    if offer.approves:
        lead = "If you approve, this runs: " if review.is_open else "The call: "
        parts.append(_section(_text(lead), _text(_line(review.tool, 150), code=True)))
    for name, value in offer.shown:
        parts.append(_section(_text(name, bold=True)))
        parts.append({"type": "rich_text_preformatted", "elements": [_text(value)]})
    if review.is_open and review.reasons:
        reasons = (_line(reason, 200) for reason in review.reasons[:MOST_REASONS])
        parts.append(_section(_text(f"Why it waits: {'; '.join(reasons)}", italic=True)))
    page = {"type": "link", "url": link(review.get_absolute_url()), "text": "Open the review"}
    parts.append(_section(_text(f"{_standing(review, offer)} "), page))
    blocks: list[Block] = [{"type": "rich_text", "elements": parts}]
    if review.is_open and not offer.only_on_page:
        blocks.append({"type": "actions", "elements": _buttons(review, offer)})
    heading = "Review needed" if review.is_open else review.outcome
    return {"text": f"{heading}: {inert.for_chat(str(review), 160)}", "blocks": blocks}


def paragraph(text: str) -> Block:
    return {"type": "rich_text", "elements": [_section(_text(spell_out(text)))]}


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def reject_label(review: Review) -> str:
    return "Stop the run" if review.rejection_cancels_run else review.rules.reject_label


def _standing(review: Review, offer: Offer) -> str:
    if not review.is_open:
        return _ending(review)
    sentences = []
    if review.approvals_needed > 1 or review.groups:
        sentences.append(f"It needs {' and '.join(map(str, review.quorums.all()))}.")
    if review.approvers:
        sentences.append(f"Approved so far by {', '.join(map(str, review.approvers))}.")
    if review.claimed_by:
        sentences.append(f"{review.claimed_by} has claimed it.")
    if review.version > 1:
        sentences.append(f"This is version {review.version}.")
    sentences.append(wording.deadline(Topic.NEW_REVIEW, review))
    if offer.only_on_page:
        sentences.append(f"{offer.only_on_page} Decide it on its page.")
    return _line(" ".join(sentences), 1_000)


def _ending(review: Review) -> str:
    if review.status in (ReviewStatus.EXPIRED, ReviewStatus.CANCELLED):
        return _line(f"{review.outcome}. {review.reason}", 300)
    is_approved = review.status == ReviewStatus.APPROVED
    people = review.approvers if is_approved else [d.user for d in review.decisions.all()][-1:]
    said = review.reason
    if review.status == ReviewStatus.ANSWERED:
        said = review.rules.answer_in_words(review, review.answer)
    ending = f": {one_line(said, 300)}" if said != "" else "."
    return _line(f"{review.outcome} by {', '.join(map(str, people))}{ending}", 1_000)


def _buttons(review: Review, offer: Offer) -> list[Block]:
    seen = f"{review.pk}:{review.version}:{Noticed.all_of(review)}"

    def button(action: str, label: str, **style: str) -> Block:
        return {"type": "button", "action_id": action, "text": plain(label), "value": seen, **style}

    return [
        *[button("approve", "Approve", style="primary")] * offer.approves,
        *(button(f"answer:{index}", label) for index, (label, _) in enumerate(offer.answers)),
        *[button("write", "Write an answer…")] * offer.takes_text,
        *[button("reject", f"{reject_label(review)}…", style="danger")]
        * ("reject" in review.verdicts),
    ]


def _line(text: str, limit: int) -> str:
    return spell_out(one_line(text, limit)) or "…"


def _section(*elements: Block) -> Block:
    return {"type": "rich_text_section", "elements": list(elements)}


def _text(text: str, **style: bool) -> Block:
    return {"type": "text", "text": text} | ({"style": style} if style else {})
