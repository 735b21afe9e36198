"""What a review's message may show and offer. Whatever it cannot show whole is for the page."""

from dataclasses import dataclass, field
from typing import Any

from approvals.models import Review, ReviewKind
from approvals.values.attachments import without_base64
from approvals.values.text import as_text, label, spell_out
from approvals.values.wording import choice_label

# Well inside Slack's 50 blocks, and about what it shows without folding a message.
MOST_VALUES, MOST_CHARACTERS = 15, 2_500
MOST_ANSWERS, LONGEST_LABEL = 10, 75


@dataclass(frozen=True)
class Offer:
    shown: list[tuple[str, str]] = field(default_factory=list)
    approves: bool = False
    answers: list[tuple[str, Any]] = field(default_factory=list)
    takes_text: bool = False
    only_on_page: str = ""  # why


def offer_for(review: Review) -> Offer:
    if cause := _needs_the_page(review):
        return Offer(only_on_page=cause)
    values = _values_of(review)
    shown = [(spell_out(name) or '""', _written(value)) for name, value in values]
    is_long = sum(len(name) + len(text) for name, text in shown) > MOST_CHARACTERS
    has_files = any(without_base64(value) != value for _, value in values)
    if is_long or has_files or len(shown) > MOST_VALUES:
        return Offer(only_on_page="It holds more than a message can show.")
    if review.kind == ReviewKind.APPROVAL:
        return Offer(shown, approves=True)
    ready = [*review.buttons.items()] or [(choice_label(c), c) for c in review.choices or ()]
    expected = review.expected_answer
    takes_text = review.choices is None and not (expected and not expected.takes_text)
    labels = {text for text, _ in ready if _fits_a_button(text)}  # two alike would be a guess
    if not len(labels) == len(ready) <= MOST_ANSWERS:
        return Offer(only_on_page="Its answers do not fit on buttons.")
    return Offer(shown, answers=ready, takes_text=takes_text)


def _needs_the_page(review: Review) -> str:
    if review.tier == "full":
        return "It needs a full review."
    if review.run.pruned_at:
        return "Its content has been removed."
    if review.notes.exists():
        return "A colleague has left a note on it."
    if review.kind == ReviewKind.QUESTION:
        is_plain = not (review.schema or review.earlier or review.problem or review.state_edit)
        if is_plain and not any(map(review.may_take_for_a_yes, review.choices or ())):
            return ""
    return "" if review.is_quick_to_decide else "It needs more than a message can offer."


def _values_of(review: Review) -> list[tuple[str, Any]]:
    told = [("Question" if review.action is None else "Description", review.prompt)]
    values: list[tuple[str, Any]] = told if review.prompt else []
    if review.action:
        args = review.action.args
        names = [label(name) for name in args]
        return [
            *values,
            *zip(names if len({*names}) == len(args) else args, args.values(), strict=True),
        ]
    if isinstance(review.payload, dict):
        said = (review.prompt, review.choices)
        rest = [(label(k), v) for k, v in review.payload.items() if v is not None and v not in said]
        return [*values, *rest]
    is_said = review.payload is None or review.payload == review.prompt
    return values if is_said else [*values, ("Details", review.payload)]


def _written(value: Any) -> str:
    text = as_text(value, 2)
    return spell_out(text if text.strip() else f'"{text}"')


def _fits_a_button(text: str) -> bool:
    """Slack reads an entity in a label, and a label has no line breaks."""
    is_plain = text.isprintable() and spell_out(text) == text and not {"<", ">", "&"} & {*text}
    return is_plain and 0 < len(text.strip()) <= LONGEST_LABEL
