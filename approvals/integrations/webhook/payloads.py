"""The bodies of webhooks."""

from datetime import datetime
from typing import Any

from approvals.integrations.events import NotificationEvent
from approvals.integrations.links import link
from approvals.models import Review, Topic
from approvals.models.reviews import FINDING_EVENTS


def envelope(topic: Topic, at: datetime, data: dict[str, Any]) -> dict[str, Any]:
    return {"type": topic.value, "timestamp": at.isoformat(), "data": data}


def payload_for(topic: Topic, notice: NotificationEvent) -> dict[str, Any]:
    run = notice.run
    # From the event, because the row may have moved on since.
    status = "open" if topic == Topic.REVIEW_OPENED else _status_after(notice.event.kind)
    data = {
        "id": str(notice.about.pk),
        "url": link(notice.about.get_absolute_url()),
        "agent": run.agent,
        "on_behalf_of": run.shown_person or None,
        "status": status,
    }
    if notice.review is None:
        error = (notice.event.shown_data | notice.event.text).get("error") or (
            run.error if status == run.status else ""
        )
        data |= {"thread": str(run.thread), "error": error or None}
    else:
        data |= _request(notice.review)
        if topic == Topic.REVIEW_DECIDED:
            data |= _outcome(notice, notice.review)
    return envelope(topic, notice.event.at, data)


def _status_after(kind: str) -> str:
    findings = {event: status for status, event in FINDING_EVENTS.items()}
    return findings.get(kind) or kind.partition(".")[2]


def _request(review: Review) -> dict[str, Any]:
    return {
        "run": str(review.run_id),
        "action": str(review.action_id) if review.action_id else None,
        "kind": review.kind,
        "version": review.version,
        "title": str(review),
        "tool": review.tool or None,
        "args": review.args,
        "tier": review.tier,
        "score": None if review.score is None else float(review.score),
        "reasons": review.reasons,
        "expires_at": review.expires_at.isoformat() if review.expires_at else None,
    }


def _outcome(notice: NotificationEvent, review: Review) -> dict[str, Any]:
    version = notice.event.data["version"]
    outcome = {"version": version, "decided_by": notice.event.actor}
    if version != review.version:
        # Reopened since: what the row holds now is not what was decided.
        return outcome | {"args": None, "reason": None, "answer": None}
    return outcome | {"reason": review.reason or None, "answer": review.answer}
