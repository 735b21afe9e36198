"""The bodies of webhooks."""

from datetime import datetime
from typing import Any

from approvals.models import Review, Topic
from approvals.models.reviews import FINDING_EVENTS
from approvals.notifications.links import link
from approvals.notifications.news import News


def envelope(topic: Topic, at: datetime, data: dict[str, Any]) -> dict[str, Any]:
    return {"type": topic.value, "timestamp": at.isoformat(), "data": data}


def payload_for(topic: Topic, news: News) -> dict[str, Any]:
    run = news.run
    # From the event, because the row may have moved on since.
    status = "open" if topic == Topic.REVIEW_OPENED else _status_after(news.event.kind)
    data = {
        "id": str(news.about.pk),
        "url": link(news.about.get_absolute_url()),
        "agent": run.agent,
        "on_behalf_of": run.secrets.mask(run.on_behalf_of) or None,
        "status": status,
    }
    if news.review is None:
        error = news.event.data.get("error") or (run.error if status == run.status else "")
        data |= {"thread": str(run.thread), "error": run.secrets.mask(error) or None}
    else:
        data |= _request(news.review)
        if topic == Topic.REVIEW_DECIDED:
            data |= _outcome(news, news.review)
    return envelope(topic, news.event.at, data)


def _status_after(kind: str) -> str:
    findings = {event: status for status, event in FINDING_EVENTS.items()}
    return findings.get(kind) or kind.partition(".")[2]


def _request(review: Review) -> dict[str, Any]:
    mask = review.run.secrets.mask
    return {
        "run": str(review.run_id),
        "action": str(review.action_id) if review.action_id else None,
        "kind": review.kind,
        "version": review.version,
        "title": str(review),
        "tool": review.tool or None,
        "args": mask(review.args),
        "tier": review.tier,
        "score": None if review.score is None else float(review.score),
        "reasons": mask(review.reasons),
        "expires_at": review.expires_at.isoformat() if review.expires_at else None,
    }


def _outcome(news: News, review: Review) -> dict[str, Any]:
    version, mask = news.event.data["version"], review.run.secrets.mask
    outcome = {"version": version, "decided_by": news.event.actor}
    if version != review.version:
        # Reopened since: what the row holds now is not what was decided.
        return outcome | {"args": None, "reason": None, "answer": None}
    return outcome | {"reason": mask(review.reason) or None, "answer": mask(review.answer)}
