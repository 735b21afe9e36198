import re

import pytest
from django.test import Client

from approvals.integrations import destinations
from approvals.models import AuditEvent, Delivery, User
from tests.approvals.integrations.conftest import SITE, deliver, person
from tests.support.work import refund

NEW = "a-new-long-password"


@pytest.fixture
def owner():
    account = person("owner")
    account.set_password("the-old-password")
    account.save()
    return account


def ask(client, address="owner@example.com", **more):
    return client.post("/reset/", {"email": address}, follow=True, **more)


def mailed_path(smtp):
    deliver()
    return re.search(rf"{SITE}(/reset/\S+)", smtp.take()["owner"].get_content())[1]


def choose(client, path, password=NEW):
    form = client.get(path, follow=True).wsgi_request.path
    return client.post(form, {"new_password1": password, "new_password2": password}, follow=True)


def test_a_mailed_link_sets_a_password_once(smtp, owner, client):
    ask(client, " Owner@Example.com ", headers={"Host": "localhost:1"})
    path = mailed_path(smtp)

    assert "too common" in choose(client, path, "password123").text
    assert "Your password is changed" in choose(client, path).text
    assert "no longer works" in choose(Client(), path, "yet-another-password").text
    assert User.objects.get(pk=owner.pk).check_password(NEW)
    assert AuditEvent.objects.last().kind == "user.password_set"
    assert path.split("/")[3] not in str([*Delivery.objects.values(), *AuditEvent.objects.values()])


def test_the_reply_is_the_same_whoever_has_the_address(smtp, owner):
    person("token-only")
    left = person("left")
    left.set_password(NEW)
    left.is_active = False
    left.save()

    replies = [ask(Client(), f"{n}@example.com") for n in ("owner", "nobody", "token-only", "left")]
    assert smtp.messages == []  # no request waited for the mail server
    deliver()

    assert len({re.sub(r'value="\w{64}"', "", reply.text) for reply in replies}) == 1
    assert set(smtp.take()) == {"owner"}


def test_asking_again_and_again_sends_one_mail_in_five_minutes(smtp, owner, client, later):
    for minutes in (0, 1, 1, 3):
        later(minutes=minutes)
        ask(client)
        deliver()

    assert len(smtp.messages) == 2


def test_a_link_does_not_wait_for_a_digest_or_depend_on_a_choice(smtp, owner, client, waiting):
    waiting(refund())
    deliver()
    smtp.take()
    destinations.choose_mail(owner, [])

    ask(client)

    assert "New password for owner" in client.get(mailed_path(smtp), follow=True).text


def test_a_link_dies_after_an_hour_or_with_the_account(smtp, owner, client, later):
    ask(client)
    path = mailed_path(smtp)

    User.objects.update(is_active=False)
    assert "no longer works" in choose(client, path).text
    User.objects.update(is_active=True)
    later(minutes=61)
    assert "no longer works" in choose(client, path).text


@pytest.mark.parametrize("who", ["x", "AA", "OTk5OTk5OTk5OTk5OTk5OTk5OTk5OTk5", "%00"])
def test_a_mangled_link_is_explained(client, who):
    assert "no longer works" in client.get(f"/reset/{who}/abc-def/").text


def test_a_reset_lets_in_someone_who_is_locked_out(smtp, owner, client):
    for _ in range(5):
        Client().post("/login/", {"username": "owner", "password": "guess"})
    ask(client)

    choose(client, mailed_path(smtp))

    assert client.post("/login/", {"username": "owner", "password": NEW}).status_code == 302


def test_with_mail_off_the_page_says_whom_to_ask(owner, client):
    assert "Mail is off on this site" in ask(client).text
    assert not Delivery.objects.exists()


def test_a_person_can_send_themselves_a_test_and_sees_it_fail(smtp, owner, client):
    client.force_login(owner)
    smtp.reply = "554 No"

    client.post("/account/mail/", {"topics": ["expiry"], "test": ""})
    deliver()
    assert "was not sent. The mail server answered with code 554." in client.get("/account/").text

    smtp.reply = "250 OK"
    client.post("/account/mail/", {"topics": ["expiry"], "test": ""})
    deliver()
    assert smtp.take()["owner"]["Subject"] == "Test from HITL Review"
    assert "was not sent" not in client.get("/account/").text
