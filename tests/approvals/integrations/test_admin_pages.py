import re

import pytest
from standardwebhooks import Webhook

from approvals.core.reviews.permissions import group_named
from approvals.models import AuditEvent, Delivery, Destination
from tests.approvals.admin.conftest import Visitor
from tests.approvals.integrations.conftest import channel, deliver, webhook
from tests.support.desk import user
from tests.support.work import refund

SECRET = re.compile(r"whsec_[\w+/=]+")


@pytest.fixture
def admin():
    return Visitor(user("admin", "admin"))


def test_a_webhooks_secret_is_shown_once_and_signs_its_test(admin, receive):
    receiver = receive()
    added = admin.open("approvals/webhook/add/").send(name="Orders", new_url=f" {receiver.url} ")
    secret, hook = SECRET.search(added.text)[0], Destination.objects.get()

    waiting = admin.post(f"approvals/webhook/{hook.pk}/test/")
    assert "Waiting for a worker" in waiting.text
    assert waiting.reply["Refresh"] == "2"
    deliver()

    request, result = receiver.requests[0], admin.open(waiting.url)
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "test"
    assert "Result: Sent" in result.text
    assert "Refresh" not in result.reply
    assert hook.topics == ["review.opened", "review.decided", "run.ended"]


def test_no_page_shows_a_url_or_a_secret_again(admin, receive, waiting):
    hook, chat = webhook(receive(500)), channel(receive(500))
    waiting(refund())
    deliver()
    paths = [f"approvals/{name}/" for name in ("webhook", "channel", "delivery", "auditevent")]
    paths += [f"approvals/webhook/{hook.pk}/{page}/" for page in ("change", "delete", "secret")]
    paths += [f"approvals/channel/{chat.pk}/{page}/" for page in ("change", "delete")]
    paths += [f"approvals/delivery/{row.pk}/change/" for row in Delivery.objects.all()]

    for page in map(admin.open, paths):
        assert page.reply.status_code == 200
        assert not re.search("s3cret|whsec_", page.html), page.url


@pytest.mark.parametrize(
    "query",
    [
        "webhook/?url__contains=s3cret",
        "webhook/?signing_secret__startswith=whsec_",
        "delivery/?destination__url__contains=s3cret",
    ],
)
def test_a_list_cannot_be_filtered_by_a_secret(admin, receive, query):
    webhook(receive())

    assert admin.open(f"approvals/{query}").reply.status_code == 400


def test_replacing_the_secret_changes_the_signature(admin, receive):
    hook = webhook(receiver := receive())

    secret = SECRET.search(admin.open(f"approvals/webhook/{hook.pk}/secret/").send().text)[0]
    admin.post(f"approvals/webhook/{hook.pk}/test/")
    deliver()

    assert secret != hook.signing_secret
    assert Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers)


def test_an_edit_keeps_the_url_unless_a_new_one_is_given(admin, receive):
    chat, finance = channel(receive()), group_named("finance")
    path, url = f"approvals/channel/{chat.pk}/change/", chat.url

    admin.open(path).send(name="Money", group=finance.pk, topics=["expiry"])
    chat.refresh_from_db()
    assert (chat.name, chat.group, chat.topics, chat.url) == ("Money", finance, ["expiry"], url)

    admin.open(path).send(new_url="mmosts://chat.example.com/s3cret")
    chat.refresh_from_db()
    assert (chat.url, chat.service) == ("mmosts://chat.example.com/s3cret", "Mattermost")
    events = AuditEvent.objects.filter(kind="channel.changed", actor="admin")
    assert [event.data["changed"] for event in events] == [["group", "name", "topics"], ["url"]]
    assert "s3cret" not in str(list(events.values()))


@pytest.mark.parametrize(
    ("medium", "url", "message"),
    [
        ("channel", "syslog://", "not the whole URL of a service"),
        *(
            ("webhook", url, "Write it like https://example.com")
            for url in ("example.com", "ftp://example.com", "http://", "http://a b", "http://a:b")
        ),
    ],
)
def test_a_bad_url_is_explained_and_nothing_typed_is_lost(admin, medium, url, message):
    page = admin.open(f"approvals/{medium}/add/").send(name="Orders", new_url=url)

    assert message in page.text
    assert (page.values["name"], page.values["new_url"]) == (["Orders"], [url])
    assert not Destination.objects.exists()


def test_a_failed_test_says_why_and_can_be_sent_again(admin, receive):
    chat = channel(receiver := receive(403))
    log = admin.post(f"approvals/channel/{chat.pk}/test/").url
    deliver()
    assert "Failed after 1 attempt. It answered with status 403." in admin.open(log).text

    receiver.status = 200
    admin.post(log.replace("/change/", "/redeliver/"))
    deliver()

    assert "Result: Sent" in admin.open(log).text
    assert receiver.requests[-1].json["title"] == "Test from HITL Review"


def test_all_that_failed_is_resent_at_once(admin, receive, desk, waiting):
    hook, other = webhook(receiver := receive(500), "a"), webhook(receive(500), "b")
    desk.decide(waiting(refund()))
    deliver()
    Delivery.objects.update(status="failed", due_at=None)
    assert "3 failed Resend failed" in admin.open("approvals/webhook/").text

    receiver.status = 200
    admin.post(f"approvals/webhook/{hook.pk}/resend/")
    deliver()

    assert [delivery.status for delivery in hook.deliveries.all()] == ["sent"] * 3
    assert [delivery.status for delivery in other.deliveries.all()] == ["failed"] * 3
    assert "3 deliveries" in admin.open(f"approvals/delivery/?to={hook.pk}").text


def test_nothing_is_sent_again_to_a_webhook_that_is_off_and_the_page_says_so(
    admin, receive, waiting
):
    hook = webhook(receive(500))
    waiting(refund())
    deliver()
    Destination.objects.update(is_active=False)
    log = f"approvals/delivery/{Delivery.objects.get().pk}"
    assert f"Waiting until {hook} is switched on" in admin.open(f"{log}/change/").text
    Delivery.objects.update(status="failed", due_at=None)

    for button in (f"{log}/redeliver/", f"approvals/webhook/{hook.pk}/resend/"):
        assert "is switched off, so nothing was sent" in admin.post(button).text

    assert Delivery.objects.get().status == "failed"


def test_removing_a_webhook_takes_its_deliveries_with_it(admin, receive):
    hook = webhook(receive())
    admin.post(f"approvals/webhook/{hook.pk}/test/")

    admin.open(f"approvals/webhook/{hook.pk}/delete/").send()

    assert (Destination.objects.count(), Delivery.objects.count()) == (0, 0)
    assert AuditEvent.objects.last().kind == "webhook.removed"


def test_a_group_with_a_channel_cannot_be_removed(admin, receive):
    chat = channel(receive(), group=group_named("finance"))

    page = admin.post(f"auth/group/{chat.group_id}/delete/", {"post": "yes"})

    assert page.reply.status_code in (200, 403)
    assert Destination.objects.get().group.name == "finance"


def test_a_reviewer_can_set_and_send_nothing(receive):
    hook, reviewer = webhook(receive()), Visitor(user("reviewer"))
    paths = [f"approvals/webhook/{hook.pk}/{page}/" for page in ("test", "secret", "resend")]

    statuses = {
        reviewer.post(path).reply.status_code for path in [*paths, "approvals/channel/add/"]
    }

    assert (statuses, Delivery.objects.count()) == ({403}, 0)


def test_the_pages_say_what_is_not_set_up(admin, settings):
    settings.HITL_BASE_URL = ""

    assert "Mail is off" in admin.open("approvals/delivery/").text
    assert "Set HITL_BASE_URL" in admin.open("approvals/channel/").html
