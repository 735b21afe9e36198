from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.http import http_date

from approvals.integrations import destinations
from approvals.integrations.chat import transport
from approvals.integrations.sending import send_next
from approvals.integrations.transport import Gone, Overloaded, Refused
from approvals.models import AuditEvent, Delivery, Destination
from tests.approvals.admin.conftest import Visitor
from tests.approvals.integrations.conftest import channel, deliver, person, webhook
from tests.approvals.integrations.test_channels import TOKEN, URLS
from tests.approvals.integrations.test_webhooks import end_a_run
from tests.support.desk import user
from tests.support.work import refund

NOW = 1_800_000_000


@pytest.fixture(autouse=True)
def _clock(time_machine):
    time_machine.move_to(NOW, tick=False)


def end_runs(count=5):
    for _ in range(count):
        end_a_run()
    deliver()


@pytest.mark.parametrize("add", [webhook, channel])
def test_410_switches_a_destination_off_and_admins_see_why(add, receive, waiting, later):
    gone, admin = add(receiver := receive(410), "Orders"), Visitor(user("admin", "admin"))
    waiting(refund()), waiting(refund(order_id="O-2"))
    deliver()
    later(hours=5)
    deliver()

    assert len(receiver.requests) == 1
    assert gone.deliveries.exclude(problem="").first().status == "failed"
    event = AuditEvent.objects.get(kind=f"{gone.medium}.switched_off")
    assert (event.actor, event.data["active"]) == ("system", False)
    form = f"approvals/{gone.medium}/{gone.pk}/change/"
    for path in (f"approvals/{gone.medium}/", form):
        assert "Switched off. It answered with status 410" in admin.open(path).text
    assert "1 switched off" in admin.open("").text
    assert f"switched off the {gone.medium} Orders. It answered" in admin.open("/audit/").text

    admin.open(form).send(is_active="on")

    assert Destination.objects.filter(is_active=True, why_off="").get() == gone


def test_410_from_a_url_that_was_just_replaced_switches_nothing_off(receive):
    hook, new = webhook(old := receive(410)), receive()
    destinations.send_test(hook, "test")

    class ChangeOnArrival(list):
        def append(self, request):
            destinations.change(hook, "test", {"url": new.url})
            connection.close()

    old.requests = ChangeOnArrival()
    send_next(hook.pk)

    assert "410" in Delivery.objects.get().problem
    assert Destination.objects.get().is_active


@pytest.mark.parametrize(
    ("status", "retry_after", "seconds"),
    [
        *((status, None, 5) for status in (429, 502, 503, 504)),
        (429, "120", 120),
        (429, "7.5", 7.5),
        (503, http_date(NOW + 900), 900),
        (500, "60", 60),
        (429, "9" * 400, 12 * 3600),
        (429, "Fri, 31 Dec 9999 23:59:59 GMT", 12 * 3600),
        *((429, text, 5) for text in ("0", "-3", "soon", "nan", http_date(NOW - 60))),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_overloaded_webhook_gets_nothing_until_its_time(
    receive, later, status, retry_after, seconds
):
    webhook(busy := receive(status, **({"Retry-After": retry_after} if retry_after else {})))
    webhook(other := receive(), "other")
    end_runs(3)
    busy.status = 200

    later(seconds=seconds - 1)
    end_runs(1)
    assert (len(busy.requests), len(other.requests)) == (1, 4)

    later(seconds=1)
    deliver()
    assert {delivery.status for delivery in Delivery.objects.all()} == {"sent"}


def test_pauses_grow_until_a_request_succeeds(receive, time_machine):
    webhook(receiver := receive(502))
    end_runs(8)
    pauses = []
    for status in (502, 502, 502, 502, 200):
        until = Destination.objects.get().paused_until
        pauses.append((until - timezone.now()).total_seconds())
        receiver.status = status
        time_machine.move_to(until, tick=False)
        deliver()

    receiver.status = 502
    end_runs(1)

    assert pauses == [5, 30, 120, 600, 600]
    assert Destination.objects.get().paused_until == timezone.now() + timedelta(seconds=5)


def test_another_failure_holds_up_only_its_own_delivery(receive):
    webhook(receiver := receive(500))

    end_runs()

    assert len(receiver.requests) == 5


def test_an_admin_sees_a_pause_and_can_end_it(receive):
    webhook(receiver := receive(429, **{"Retry-After": "3600"}))
    end_runs(2)
    admin, receiver.status = Visitor(user("admin", "admin")), 200
    for path in ("approvals/webhook/", "approvals/delivery/"):
        assert "Paused until 15 Jan, 09:00:00 UTC" in admin.open(path).text

    admin.post(f"approvals/delivery/{Delivery.objects.get(attempts=1).pk}/redeliver/")
    deliver()

    assert [delivery.status for delivery in Delivery.objects.all()] == ["sent"] * 2


def test_a_channel_waits_for_retry_after_too(receive, waiting, later):
    channel(receiver := receive(429, **{"Retry-After": "300"}))
    waiting(refund())
    deliver()
    receiver.status = 200
    waiting(refund(order_id="O-2"))

    later(seconds=299)
    deliver()
    assert len(receiver.requests) == 1

    later(seconds=1)
    deliver()
    assert [request.json["title"] for request in receiver.requests[1:]] == ["2 new reviews"]


@pytest.mark.parametrize("url", [*URLS.values(), f"{URLS['Telegram']}/5678"])
def test_every_service_is_asked_once_and_its_reply_is_understood(service, url):
    service.status, service.headers = 429, {"Retry-After": "3000"}
    with pytest.raises(Overloaded) as busy:
        transport.send(url, "Subject", "Body")
    assert (busy.value.wait, len(service.requests)) == (timedelta(seconds=3000), 1)

    service.status = 410
    with pytest.raises(Gone):
        transport.send(url, "Subject", "Body")


def test_one_recipient_that_is_gone_does_not_switch_a_channel_off(service):
    class ThenAccept(list):
        def append(self, request):
            service.status = 200

    service.status, service.requests = 410, ThenAccept()

    with pytest.raises(Refused, match="One of its recipients") as raised:
        transport.send(f"ntfys://ntfy.example.com/{TOKEN}/second", "Subject", "Body")

    assert not isinstance(raised.value, Gone)


@pytest.mark.parametrize(
    ("stage", "reply", "status"),
    [
        ("reply_to_recipient", "550 No such user", "failed"),
        ("reply_to_recipient", "550 5.1.1 User unknown in relay recipient table", "failed"),
        ("reply_to_recipient", "550 <sender@example.com> is not known", "failed"),
        ("reply_to_recipient", "553 Mailbox name not allowed", "failed"),
        ("reply", "550 Refused", "failed"),
        ("reply", "552 5.3.4 Message too big", "failed"),
        ("reply", "554 5.7.1 Rejected as spam", "failed"),
        ("reply_to_sender", "552 Message size exceeds the limit", "failed"),
        ("reply_to_recipient", "450 4.2.0 Greylisted", "pending"),
        ("reply", "451 Try later", "pending"),
        ("reply_to_sender", "550 Not from you", "pending"),
        ("reply_to_recipient", "530 5.7.0 Log in first", "pending"),
        ("reply_to_recipient", "554 5.7.1 <a@example.com>: Relay access denied", "pending"),
        ("reply_to_recipient", "553 5.7.1 <a@example.com>: Sender address rejected", "pending"),
        ("reply", "554 Message rejected: Email address is not verified", "pending"),
    ],
)
def test_mail_is_retried_unless_it_is_refused_for_good(smtp, waiting, stage, reply, status):
    person("reviewer")
    setattr(smtp, stage, reply)
    waiting(refund())

    deliver()

    delivery = Delivery.objects.get()
    assert (delivery.status, delivery.attempts) == (status, 1)
    assert f"code {reply[:3]}" in delivery.problem
    assert delivery.destination.is_active
