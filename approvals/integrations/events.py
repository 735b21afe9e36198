"""An audit event, with the run and review it is about as they are now."""

from collections.abc import Collection
from dataclasses import dataclass

from approvals.core.policies import active_policy
from approvals.integrations.topics import FOR_WEBHOOKS
from approvals.models import TOPICS_OF_EVENT, AuditEvent, Review, ReviewKind, Run, Topic
from approvals.policy.document import Policy

# These too can be megabytes, and a digest shows neither.
_BULKY_IN_REVIEW = ("answer", "state_edit")


@dataclass(frozen=True)
class NotificationEvent:
    event: AuditEvent
    run: Run
    review: Review | None
    policy: Policy

    @property
    def topics(self) -> list[Topic]:
        if self.review and not self.review.rules.blocks_its_run:  # so no person is told
            return [topic for topic in TOPICS_OF_EVENT[self.event.kind] if topic in FOR_WEBHOOKS]
        in_doubt = self.review is not None and self.review.kind == ReviewKind.UNKNOWN_OUTCOME
        return [
            Topic.UNKNOWN_OUTCOME if in_doubt and topic == Topic.NEW_REVIEW else topic
            for topic in TOPICS_OF_EVENT[self.event.kind]
        ]

    @property
    def about(self) -> Run | Review:
        return self.review or self.run


def load_events(event_ids: Collection[int]) -> dict[int, NotificationEvent]:
    """By event id, oldest first, in a fixed number of queries."""
    events = AuditEvent.objects.filter(pk__in=event_ids).select_related("free_text")
    runs = Run.objects.defer("input", "traceback").in_bulk({event.run_id for event in events})
    reviews = (
        Review.objects.for_listing()
        .select_related("run__started_by")
        .defer(*_BULKY_IN_REVIEW)
        .in_bulk({event.review_id for event in events} - {None})
    )
    policy = active_policy()
    return {
        e.pk: NotificationEvent(e, runs[e.run_id], reviews.get(e.review_id), policy) for e in events
    }
