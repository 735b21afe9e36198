import pytest

from approvals.core.runs import control
from approvals.integrations import destinations
from approvals.models import Delivery, ReviewKind
from tests.approvals.integrations.conftest import channel, deliver
from tests.approvals.integrations.test_mail import open_reviews
from tests.support.desk import user
from tests.support.work import refund

URL = "pagerduty://key@token"


@pytest.fixture
def news(service):
    def since_last_time():
        deliver()
        events, service.requests = [request.json for request in service.requests], []
        return [
            (e["dedup_key"], e["payload"]["severity"] if e["event_action"] == "trigger" else None)
            for e in events
        ]

    return since_last_time


def key(review):
    return f"hitl-review-{review.pk}"


def test_each_review_has_its_own_alert_which_ends_with_it(news, desk, waiting):
    channel(URL, topics=["new_review"])
    first = waiting(refund())
    assert news() == [(key(first), "warning")]
    second, third = waiting(refund(order_id="O-2")), waiting(refund(order_id="O-3"))
    assert dict(news()) == {key(second): "warning", key(third): "warning"}

    desk.decide(second)
    assert news() == [(key(second), None)]
    desk.decide(first, "reject", reason="No")
    control.cancel_run(third.run_id, user("admin", "admin"))
    assert sorted(news()) == sorted([(key(first), None), (key(third), None)])


@pytest.mark.parametrize(
    ("topics", "severities"),
    [
        (["new_review", "reminder", "escalation"], ["warning", "warning", "error", None]),
        (["new_review", "expiry"], ["warning", "error", None]),
        (["failed_run"], []),
    ],
)
def test_a_review_that_nobody_decides_keeps_one_alert(news, waiting, later, topics, severities):
    channel(URL, topics=topics)
    review, events = waiting(refund()), []

    for hours in (0, 4, 8, 12):
        later(hours=hours)
        events += news()

    assert events == [(key(review), severity) for severity in severities]


def test_an_unknown_outcome_is_critical(news):
    channel(URL)
    open_reviews(1, ReviewKind.UNKNOWN_OUTCOME)

    assert [severity for _, severity in news()] == ["critical"]


@pytest.mark.parametrize("end", [control.retry_run, control.cancel_run])
def test_a_failed_runs_alert_ends_when_someone_deals_with_it(news, desk, waiting, end):
    channel(URL)
    run = desk.start("caller", {})
    assert news() == [(f"hitl-run-{run.pk}", "error")]

    end(run.pk, user("admin", "admin"))

    assert news() == [(f"hitl-run-{run.pk}", None)]


def test_a_late_retry_does_not_raise_an_alert_that_was_resolved(
    news, service, desk, waiting, later
):
    channel(URL)
    review, service.status = waiting(refund()), 500
    news()
    desk.decide(review)
    assert news() == [(key(review), None)]

    service.status = 202
    later(seconds=5)

    assert news() == [(key(review), None)]


def test_an_alert_that_is_older_than_the_log_is_resolved(news, desk, waiting, later):
    desk.publish("review: {expire_after: 60d}")
    channel(URL, topics=["new_review"])
    review = waiting(refund())
    news()
    later(days=31)
    news()
    assert not Delivery.objects.exists()

    desk.decide(review)

    assert news() == [(key(review), None)]


def test_the_urls_own_severity_wins_and_its_key_is_a_prefix(news, waiting):
    channel(f"{URL}?severity=critical&dedup=shop")
    review = waiting(refund())

    assert news() == [(f"shop-review-{review.pk}", "critical")]


def test_a_test_leaves_no_alert_open(news):
    test = destinations.send_test(channel(URL), "test")

    assert news() == [(f"hitl-test-{test.pk}", "info"), (f"hitl-test-{test.pk}", None)]


def test_other_channels_hear_of_no_resolution(receive, desk, waiting):
    channel(receive())
    review = waiting(refund())
    deliver()

    desk.decide(review)
    deliver()

    assert [delivery.topic for delivery in Delivery.objects.all()] == ["new_review"]
