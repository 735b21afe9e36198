import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import pytest
from django.db import connection, transaction
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from approvals import audit
from approvals.core.reviews.lifecycle import reopen
from approvals.core.runs import control
from approvals.integrations import destinations, fan_out
from approvals.integrations import transport as base
from approvals.integrations.dispatcher import Dispatcher
from approvals.models import AuditEvent, Delivery, Destination, OutboxEntry
from tests.approvals.integrations.conftest import SITE, deliver, webhook
from tests.support.desk import user
from tests.support.receivers import HANG
from tests.support.servers import free_port
from tests.support.waiting import wait_for
from tests.support.work import call, refund


def end_a_run():
    app = user("app", "agent")
    return control.cancel_run(control.start_run("caller", {}, app).pk, app)


def verified(receiver, hook):
    return [Webhook(hook.signing_secret).verify(r.body, r.headers) for r in receiver.requests]


def test_a_review_and_its_run_are_reported_with_signatures_that_verify(desk, waiting, receive):
    hook = webhook(receiver := receive())
    review = waiting(refund(240, customer_id="Zoë ✓"))
    deliver()
    desk.decide(review, args=refund(180)["args"], reason="Part was used")

    deliver()

    opened, decided, ended = verified(receiver, hook)
    assert [(e["type"], e["data"]["status"]) for e in (opened, decided, ended)] == [
        ("review.opened", "open"),
        ("review.decided", "approved"),
        ("run.ended", "completed"),
    ]
    assert opened["data"]["args"] == refund(240, customer_id="Zoë ✓")["args"]
    assert opened["data"]["url"] == f"{SITE}/reviews/{review.pk}/"
    assert decided["data"]["args"] == refund(180)["args"]
    assert (decided["data"]["decided_by"], decided["data"]["reason"]) == (
        "reviewer",
        "Part was used",
    )
    assert ended["data"]["id"] == decided["data"]["run"] == str(review.run_id)
    first = receiver.requests[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(hook.signing_secret).verify(first.body.replace(b"240", b"999"), first.headers)


def test_an_expiry_a_rejection_and_a_failure_are_reported(desk, waiting, receive, later):
    webhook(receiver := receive(), topics=["review.decided", "run.ended"])
    desk.decide(waiting({}, "quitter"), "reject", reason="No")
    desk.start("caller", {})
    waiting(refund())
    later(days=1)

    deliver()

    sent = [(r.json["type"], r.json["data"]["status"]) for r in receiver.requests]
    assert sent == [
        ("review.decided", "rejected"),
        ("run.ended", "cancelled"),
        ("run.ended", "failed"),
        ("review.decided", "expired"),
    ]
    assert "KeyError" in receiver.requests[2].json["data"]["error"]


def test_a_decision_that_was_undone_carries_no_later_arguments(desk, waiting, receive):
    webhook(receiver := receive(), topics=["review.decided"])
    review = waiting({}, "writer")
    desk.decide(review)
    with transaction.atomic():
        reopen(review, "The graph could not take it")

    deliver()

    data = receiver.requests[0].json["data"]
    assert (data["status"], data["version"], data["args"]) == ("approved", 1, None)


def test_secret_arguments_are_masked(desk, waiting, receive):
    webhook(receiver := receive())
    logging_in = call("log_in", account="a", password="hunter2-hunter2")
    review = waiting(logging_in, on_behalf_of="hunter2-hunter2")
    desk.decide(review, reason="hunter2-hunter2 is right")

    deliver()

    assert receiver.requests[0].json["data"]["args"] == {"account": "a", "password": "••••••••"}
    assert [b"hunter2" in request.body for request in receiver.requests] == [False] * 3


def test_the_outbox_shares_the_fate_of_the_change(django_assert_num_queries):
    run = control.start_run("caller", {}, user("app", "agent"))

    with transaction.atomic():
        with django_assert_num_queries(1):
            audit.record("run.running", run)
        with django_assert_num_queries(2):
            audit.record("run.completed", run)
        assert OutboxEntry.objects.count() == 1
        transaction.set_rollback(True)

    assert OutboxEntry.objects.count() == 0


def test_a_receiver_that_fails_and_recovers_gets_the_same_message_again(receive, later):
    hook = webhook(receiver := receive(503))
    end_a_run()
    deliver()
    deliver()
    assert len(receiver.requests) == 1
    assert Delivery.objects.get().problem == "It answered with status 503."

    receiver.status = 204
    later(seconds=5)
    deliver()

    delivery = Delivery.objects.get()
    assert (delivery.status, delivery.attempts, delivery.problem) == ("sent", 2, "")
    first, second = verified(receiver, hook)
    assert first == second
    assert {request.headers["webhook-id"] for request in receiver.requests} == {str(delivery.pk)}


def test_attempts_back_off_for_a_day_then_stop_until_an_admin_resends(receive, time_machine):
    webhook(receiver := receive(500))
    end_a_run()
    deliver()
    waits = []
    while (delivery := Delivery.objects.get()).due_at:
        waits.append(delivery.due_at - delivery.attempted_at)
        time_machine.move_to(delivery.due_at + timedelta(seconds=1))
        deliver()

    assert (delivery.status, len(receiver.requests)) == ("failed", 10)
    assert all(shorter < longer for shorter, longer in pairwise(waits))
    assert timedelta(hours=22) < sum(waits, timedelta()) < timedelta(hours=23)
    receiver.status = 200
    destinations.redeliver(Delivery.objects.all(), "test")
    deliver()
    assert Delivery.objects.get().status == "sent"


def test_a_receiver_that_hangs_takes_one_thread_and_holds_up_nobody(receive):
    webhook(hanging := receive(HANG), "a")
    webhook(healthy := receive(), "b")
    dispatcher = Dispatcher(threading.Event())

    for ended in range(1, 13):
        end_a_run()
        wait_for(lambda n=ended: dispatcher.make_round() and len(healthy.requests) == n)

    assert len(hanging.requests) == 1
    hanging.released.set()
    deliver(dispatcher)
    assert len(hanging.requests) == 12


def test_a_receiver_that_hangs_is_given_up_on(receive, monkeypatch):
    monkeypatch.setattr(base, "TIMEOUT_SECONDS", 0.1)
    webhook(receive(HANG))
    end_a_run()

    deliver()

    delivery = Delivery.objects.get()
    assert delivery.status == "pending"
    assert delivery.problem == "It did not answer within 0.1 seconds."


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirects_are_not_followed(receive, status):
    elsewhere = receive()
    webhook(receive(status, Location=elsewhere.url))
    end_a_run()

    deliver()

    assert elsewhere.requests == []
    assert "Redirects are not followed" in Delivery.objects.get().problem


def test_many_couriers_send_each_event_once(receive):
    receivers = [receive() for _ in range(3)]
    for number, receiver in enumerate(receivers):
        webhook(receiver, str(number))
    ended = sorted(str(end_a_run().pk) for _ in range(15))

    def work(_):
        deliver()
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

    for receiver in receivers:
        assert sorted(request.json["data"]["id"] for request in receiver.requests) == ended


def test_the_claim_of_a_dead_worker_lapses(receive, later):
    webhook(receiver := receive())
    Destination.objects.update(claimed_until=timezone.now() + timedelta(minutes=2))
    end_a_run()
    deliver()
    assert receiver.requests == []

    later(minutes=2)
    deliver()

    assert len(receiver.requests) == 1


def test_an_event_that_cannot_be_described_does_not_block_the_rest(receive, monkeypatch, caplog):
    webhook(receiver := receive())
    bad, good, real = end_a_run(), end_a_run(), fan_out.payload_for
    monkeypatch.setattr(
        fan_out,
        "payload_for",
        lambda topic, notice: real(topic, None if notice.run == bad else notice),
    )

    deliver()

    assert [request.json["data"]["id"] for request in receiver.requests] == [str(good.pk)]
    assert "Nobody will hear of audit event" in caplog.text


def test_nothing_is_queued_for_a_webhook_that_is_switched_off(receive):
    destinations.change(webhook(receive()), "test", {"is_active": False})
    end_a_run()

    deliver()

    assert not Delivery.objects.exists()


def test_no_log_or_record_holds_the_url_or_the_secret(receive, caplog):
    caplog.set_level(logging.DEBUG)
    hook, closed = webhook(receive(500), "a"), webhook(receive(), "b")
    destinations.change(closed, "test", {"url": f"http://127.0.0.1:{free_port()}/s3cret-path"})
    end_a_run()

    deliver()

    kept = caplog.text + str([*Delivery.objects.values(), *AuditEvent.objects.values()])
    assert "Could not deliver to b. It could not be reached" in caplog.text
    assert "s3cret" not in kept
    assert hook.signing_secret not in kept


def test_the_log_is_kept_for_30_days(receive, later):
    webhook(receive())
    end_a_run()
    deliver()
    later(days=29)
    recent = end_a_run()
    deliver()
    assert Delivery.objects.count() == 2

    later(days=2)
    deliver()

    assert Delivery.objects.get().event.run == recent
