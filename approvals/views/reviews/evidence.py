"""What a reviewer weighs beside the call itself."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from approvals.core.actions.subjects import is_likely_duplicate, related_actions
from approvals.core.runs.steps import change_under_review
from approvals.core.visibility import Visibility
from approvals.models import Action, ActionStatus, Decision, Review, ReviewKind, ReviewStatus, Tool
from approvals.policy.scoring import describe_facts
from approvals.values.conversation import briefs_in
from approvals.values.diffs import Diff, compare
from approvals.views.reviews.rows import ending_of
from approvals.views.transcript import Transcript, transcript_of

PRECEDENTS_COUNTED = 50
RELATED_CHECKED = 200
LISTED = 5
_ASSESSED = (ReviewKind.APPROVAL, ReviewKind.SPOT_CHECK)
_CRITERIA = {"cost": "Cost", "reversibility": "Undo", "impact": "Reach", "doubt": "Doubt"}


@dataclass(frozen=True)
class Criterion:
    name: str
    level: Decimal
    words: str


@dataclass(frozen=True)
class Precedents:
    total: int
    outcomes: list[tuple[str, int]]
    nearest: list[Review]


class Evidence:
    def __init__(self, review: Review, visible: Visibility, *, in_full: bool) -> None:
        self.visible = visible
        self.review, self.action, self.in_full = review, review.action, in_full
        self.previous_state, self.state = change_under_review(review)

    @cached_property
    def criteria(self) -> list[Criterion]:
        if self.action is None or self.review.kind not in _ASSESSED:
            return []
        assessment = self.action.assessment
        words = describe_facts(assessment.facts)
        return [
            Criterion(name, getattr(assessment.levels, key), words[key])
            for key, name in _CRITERIA.items()
        ]

    @property
    def details(self) -> dict[str, Any]:
        """What a graph's own question carries, beside the text and choices already shown."""
        review = self.review
        labelled = [{"label": text, "value": value} for text, value in review.buttons.items()]
        shown = list(filter(None, [review.prompt, review.choices, labelled, list(review.buttons)]))
        if review.rejection:  # an MCP server's question, whose payload is all in the form
            return {"tool": review.payload.get("tool_name")}
        return _rows(review.payload, shown)

    @property
    def pending(self) -> dict[str, Any]:
        return _rows(self.review.pending, [])

    @cached_property
    def earlier(self) -> list[tuple[Action | Review, Diff]]:
        """What the step did before and has now left out, each beside what it does instead."""
        now = self.action.proposed_args if self.action else self.review.payload

        def then(item: Action | Review) -> Any:
            return item.proposed_args if isinstance(item, Action) else item.payload

        return [(item, compare(then(item), now)) for item in self.review.left_out]

    @property
    def other_reasons(self) -> list[str]:
        """Those that the criteria do not already put in the same words."""
        said = {criterion.words for criterion in self.criteria}
        return [reason for reason in self.review.reasons if reason not in said]

    @cached_property
    def transcript(self) -> Transcript:
        transcript = transcript_of(self.review.run, self.state, in_full=self.in_full)
        spoken = [
            (message, "The main agent" if message.text in self._briefs else speaker)
            for message, speaker in transcript.messages
        ]
        return replace(transcript, messages=spoken)

    @cached_property
    def parents_transcript(self) -> Transcript | None:
        """Where a sub-agent asks, what the person really said is only here."""
        if not self._briefs:
            return None
        return transcript_of(self.review.run, self.previous_state, in_full=self.in_full)

    @cached_property
    def _briefs(self) -> set[str]:
        is_inside = self.review.subgraph_state is not None
        return briefs_in(self.state, parent=self.previous_state) if is_inside else set()

    @cached_property
    def sent_back(self) -> Review | None:
        """The latest like it in its run, if that was rejected."""
        review = self.review
        if not review.rules.agent_hears_refusal:
            return None
        alike = review.run.reviews.filter(kind=review.kind, tool=review.tool, node=review.node)
        last = alike.filter(closed_at__lte=review.created_at).order_by("closed_at").last()
        return last if last and last.status == ReviewStatus.REJECTED else None

    @cached_property
    def state_diff(self) -> Diff:
        state = self._other_context if self.has_other_context else self.state
        return compare(self.previous_state, state, in_full=self.in_full)

    @property
    def has_other_context(self) -> bool:
        """From an agent elsewhere, such as the folder that a command would run in."""
        is_beside_a_conversation = self.review.run.elsewhere and self.transcript.messages
        return bool(is_beside_a_conversation and self._other_context)

    @property
    def _other_context(self) -> dict[str, Any]:
        return {key: value for key, value in self.state.items() if key != "messages"}

    @cached_property
    def tool_description(self) -> str:
        """For a call through the MCP gateway."""
        tool = Tool.objects.filter(agent=self.review.agent, name=self.review.tool).first()
        return str(((tool and tool.definition) or {}).get("description", ""))

    @cached_property
    def earlier_actions(self) -> list[Action]:
        """For a graph with no conversation, whose tool results would otherwise go unseen."""
        earlier = self.review.run.actions.filter(created_at__lte=self.review.created_at)
        ended = earlier.exclude(status=ActionStatus.PENDING).exclude(reviews=self.review)
        ended = ended.select_related("opinion")
        return list(ended.defer("replay").reverse()[: None if self.in_full else 20])[::-1]

    @cached_property
    def decisions(self) -> list[tuple[Decision, Diff | None]]:
        return [(made, made.edit) for made in self.review.decisions.all()]

    @cached_property
    def _related(self) -> list[Action]:
        if self.action is None:
            return []
        return list(
            related_actions(self.action, self.visible.actions()).defer("replay")[:RELATED_CHECKED]
        )

    @property
    def related(self) -> list[Action]:
        return self._related[: 2 * LISTED]

    @cached_property
    def duplicates(self) -> list[Action]:
        action = self.action
        return [other for other in self._related if action and is_likely_duplicate(action, other)]

    @cached_property
    def precedents(self) -> Precedents | None:
        review, action = self.review, self.action
        if action is None or review.kind != ReviewKind.APPROVAL:
            return None
        closed = self.visible.reviews().filter(
            agent=review.agent, tool=review.tool, kind=review.kind, closed_at__isnull=False
        )
        decided = closed.exclude(pk=review.pk).exclude(status=ReviewStatus.CANCELLED)
        latest = list(decided.for_listing().order_by("-closed_at")[:PRECEDENTS_COUNTED])
        outcomes = Counter(ending_of(past).words for past in latest)
        latest.sort(key=lambda past: abs(past.action.cost - action.cost) if past.action else 0)
        return Precedents(len(latest), outcomes.most_common(), latest[:LISTED])


def _rows(payload: dict[str, Any], shown: list[Any]) -> dict[str, Any]:
    rows = dict(_fields(payload, shown))
    wrapper = f"{next(iter(payload), '')} · " if len(payload) == 1 else ""
    return {name.removeprefix(wrapper): value for name, value in rows.items()}


def _fields(payload: dict[str, Any], shown: list[Any], depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Nested objects as rows of their own, which read better than a block of JSON."""
    for key, found in payload.items():
        is_wrapped = isinstance(found, list) and len(found) == 1 and isinstance(found[0], dict)
        value = found[0] if is_wrapped and found not in shown else found
        if isinstance(value, dict) and value and depth:
            yield from (
                (f"{key} · {name}", item) for name, item in _fields(value, shown, depth - 1)
            )
        elif value not in shown:
            yield key, value
