"""What people are told, by mail or in a channel."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from approvals.integrations import inert
from approvals.integrations.events import NotificationEvent
from approvals.integrations.links import link
from approvals.models import Review, Topic
from approvals.values.text import counted, label

# The heading of one, and the noun that a digest counts. A digest lists them in this order.
_NAMES = {
    Topic.SUSPENSION: ("Exemption suspended", "suspended exemption"),
    Topic.UNKNOWN_OUTCOME: ("Outcome unknown", "unknown outcome"),
    Topic.ESCALATION: ("Escalated", "escalation"),
    Topic.FAILED_RUN: ("Run failed", "failed run"),
    Topic.REMINDER: ("Still waiting", "reminder"),
    Topic.NEW_REVIEW: ("Review needed", "new review"),
    Topic.EXPIRY: ("Expired", "expired review"),
}


@dataclass(frozen=True)
class Message:
    subject: str
    body: str


@dataclass(frozen=True)
class Style:
    quote: Callable[[Any, int], str]  # all text that is not ours goes through this
    most_lines: int
    line_length: int


MAIL = Style(inert.for_mail, most_lines=20, line_length=300)
CHAT = Style(inert.for_chat, most_lines=5, line_length=100)
TEST = Message("Test from HITL Review", "This is a test. Messages about reviews will arrive here.")
RESOLVED = Message("Resolved", "It needs nobody any more.")


def compose(items: Sequence[tuple[Topic, NotificationEvent]], style: Style) -> Message:
    """`items` are oldest first. Only the latest word on each review or run is passed on."""
    by_subject = {(n.event if t == Topic.SUSPENSION else n.about): (t, n) for t, n in items}
    latest = list(by_subject.values())
    return _single(*latest[0], style) if len(latest) == 1 else _digest(latest, style)


def _single(topic: Topic, notice: NotificationEvent, style: Style) -> Message:
    if topic == Topic.SUSPENSION:
        missed = counted(notice.event.data["missed"], "wrong action")
        paragraphs = [
            f"It let {missed} run alone on a second opinion, which is more than its bound allows. "
            "Such actions now wait for a person, until an admin resumes it."
        ]
    elif notice.review:
        paragraphs = [*_request(topic, notice.review, style), deadline(topic, notice.review)]
    else:
        error = style.quote(notice.run.error, 300)
        paragraphs = [f"A run of {style.quote(notice.run.agent, 60)} failed: {error}"]
    paragraphs.append(_link_to(topic, notice))
    return Message(_headline(topic, notice, style), "\n\n".join(filter(None, paragraphs)))


def _headline(topic: Topic, notice: NotificationEvent, style: Style) -> str:
    title = str(notice.review) if notice.review else notice.run.shown_title
    title = notice.event.data["rule"] if topic == Topic.SUSPENSION else title
    return f"{_NAMES[topic][0]}: {style.quote(title, 80)}"


def _link_to(topic: Topic, notice: NotificationEvent) -> str:
    is_suspension = topic == Topic.SUSPENSION
    return link(reverse("second_opinion") if is_suspension else notice.about.get_absolute_url())


def _request(topic: Topic, review: Review, style: Style) -> list[str]:
    quote = style.quote
    who = f"The agent {quote(review.agent, 60)}"
    if person := review.run.shown_person:
        who += f", working for {quote(person, 60)},"
    asks = "was waiting on this" if topic == Topic.EXPIRY else review.rules.agent_asks
    args = review.action.args if review.action else {}
    details = [
        f"{quote(label(name), 40)}: {quote(value, style.line_length)}"
        for name, value in args.items()
    ]
    reasons = [*filter(None, [review.problem]), *review.reasons]
    why = _bullets((quote(reason, style.line_length) for reason in reasons), style)
    return [
        "\n".join([f"{who} {asks}: {quote(str(review), 160)}", *_bullets(details, style)]),
        "\n".join(["Why it was held:", *why]) if why else "",
        _escalation(review, style) if topic == Topic.ESCALATION else "",
    ]


def _escalation(review: Review, style: Style) -> str:
    group = review.escalated_to
    return f"It was escalated to {style.quote(group.name, 60)}." if group else "It was escalated."


def deadline(topic: Topic, review: Review) -> str:
    is_refused = not review.rules.expiry_cancels_run(review)
    if topic == Topic.EXPIRY:
        result = "it was refused" if is_refused else "the run was cancelled"
        return f"Nobody decided in time, so {result}."
    if (ends := review.expires_at) is None:
        return "It stays open until someone answers."
    result = "it is refused" if is_refused else "the run is cancelled"
    return f"If nobody decides by {ends.day} {ends:%b, %H:%M} UTC, {result}."


def _bullets(lines: Iterable[str], style: Style) -> list[str]:
    lines = list(lines)
    if (rest := len(lines) - style.most_lines) > 0:
        lines[style.most_lines :] = [f"and {rest} more"]
    return [f"- {line}" for line in lines]


def _digest(items: Sequence[tuple[Topic, NotificationEvent]], style: Style) -> Message:
    ordered = sorted(items, key=lambda item: list(_NAMES).index(item[0]))
    counts = Counter(topic for topic, _ in ordered)
    paragraphs = [
        f"{_headline(topic, notice, style)}\n{_link_to(topic, notice)}"
        for topic, notice in ordered[: style.most_lines]
    ]
    rest = len(ordered) - len(paragraphs)
    page, name = ("runs", "All runs") if [*counts] == [Topic.FAILED_RUN] else ("queue", "The queue")
    paragraphs.append((f"And {rest} more. " if rest else "") + f"{name}: {link(reverse(page))}")
    subject = ", ".join(counted(number, _NAMES[topic][1]) for topic, number in counts.items())
    return Message(subject, "\n\n".join(paragraphs))
