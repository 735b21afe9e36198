import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.test import Client
from django.utils import timezone

from approvals.accounts.users import add_user, issue_token, user_for_token
from approvals.core.reviews.permissions import why_not
from approvals.models import ApiToken, AuditEvent, User
from tests.support.work import refund

PASSWORD, NEW = "the-old-password", "a-new-long-password"


@pytest.fixture
def owner(db):
    return add_user("Iris-owner", "reviewer", actor="test", password=PASSWORD)


def log_in(client, password=PASSWORD, name="iris-owner", **request):
    return client.post("/login/", {"username": name, "password": password}, **request)


@pytest.fixture
def browser(owner):
    client = Client()
    assert log_in(client).status_code == 302
    return client


def change_password(client, current=PASSWORD, new=NEW, again=NEW):
    typed = {"current_password": current, "new_password1": new, "new_password2": again}
    return client.post("/account/password/", typed, follow=True)


def test_changing_the_password_ends_the_other_logins(owner, browser):
    log_in(other := Client())

    assert "Your password is changed" in change_password(browser).text

    assert [client.get("/account/").status_code for client in (browser, other)] == [200, 302]
    assert User.objects.get().check_password(NEW)
    assert AuditEvent.objects.last().kind == "user.password_set"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"current": "a guess"}, "This is not your password."),
        ({"again": "something else"}, "The two passwords differ."),
        ({"new": "short", "again": "short"}, "too short"),
    ],
)
def test_a_refused_password_change_says_why(browser, typed, message):
    reply = change_password(browser, **typed)

    assert (reply.status_code, message in reply.text) == (422, True)
    assert User.objects.get().check_password(PASSWORD)


def test_changing_the_address_takes_the_password(owner, browser):
    typed = {"email": " new@example.com ", "current_password": "a guess"}
    refused = browser.post("/account/email/", typed)
    assert (refused.status_code, User.objects.get().email) == (422, "")
    assert "new@example.com" in refused.text

    browser.post("/account/email/", typed | {"current_password": PASSWORD})

    assert User.objects.get().email == "new@example.com"
    assert AuditEvent.objects.last().data["changes"]["email"]["new"] == "new@example.com"


def test_a_new_address_does_not_let_someone_approve_their_own_run(desk, waiting, owner, browser):
    desk.publish("rules: [{name: apart, when: 'true', then: full, independent: true}]")
    User.objects.update(email="old@example.com")
    review = waiting(refund(), on_behalf_of="Old@example.com")

    for address in ("new@example.com", ""):
        browser.post("/account/email/", {"email": address, "current_password": PASSWORD})
        owner.refresh_from_db()
        assert owner.email == address
        assert "You asked for this run" in why_not(owner, review)


def test_the_choice_of_mail_is_kept_and_the_page_says_that_mail_is_off(browser):
    def ticked(page):
        return re.findall(r'name="topics" value="(\w+)"[^>]* checked', page.text)

    assert len(ticked(browser.get("/account/"))) == 5

    page = browser.post("/account/mail/", {"topics": ["failed_run"]}, follow=True)
    assert ticked(page) == ["failed_run"]
    assert "Mail is off on this site" in page.text
    assert ticked(browser.post("/account/mail/", follow=True)) == []
    assert browser.post("/account/mail/", {"topics": ["run.ended"]}).status_code == 422


def test_a_token_is_shown_once_and_works_until_it_is_revoked(owner, browser):
    token = re.search(r"hitl_[\w-]{43}", browser.post("/account/tokens/", follow=True).text)[0]
    listed = browser.get("/account/").text
    assert user_for_token(token) == owner
    assert (token in listed, token[:11] in listed) == (False, True)

    browser.post(f"/account/tokens/{ApiToken.objects.get().pk}/revoke/")

    assert user_for_token(token) is None


def test_nobody_revokes_anothers_token(browser):
    token = issue_token(add_user("app", "agent", actor="test"), "test")

    reply = browser.post(f"/account/tokens/{ApiToken.objects.get().pk}/revoke/")

    assert (reply.status_code, user_for_token(token).username) == (404, "app")


def guess_five_times(name="iris-owner", **request):
    spellings = [name, name.upper(), f" {name} ", name.replace("i", "\u0131"), name.title()]
    return [log_in(Client(), "guess", each, **request).status_code for each in spellings]


def test_five_wrong_passwords_lock_a_name_for_15_minutes(owner, time_machine):
    assert guess_five_times() == [200, 200, 200, 200, 429]

    time_machine.move_to(timezone.now() + timedelta(minutes=14))
    refused = log_in(Client(), headers={"X-Forwarded-For": "192.0.2.7"})
    assert refused.status_code == 429
    assert "Too many wrong passwords. Try again in 15 minutes." in refused.text

    time_machine.move_to(timezone.now() + timedelta(minutes=2))
    assert log_in(Client()).status_code == 302


def test_a_name_that_nobody_has_is_treated_alike(db):
    assert guess_five_times("nobody") == [200, 200, 200, 200, 429]


def test_a_stranger_locks_out_no_other_name_address_or_known_browser(owner, browser):
    add_user("colleague", "reviewer", actor="test", password=PASSWORD)
    browser.post("/logout/")

    guess_five_times()

    assert log_in(Client(), name="colleague").status_code == 302
    assert log_in(Client(), REMOTE_ADDR="192.0.2.7").status_code == 302
    assert log_in(browser).status_code == 302
    assert log_in(Client()).status_code == 429


def test_being_known_under_one_name_earns_no_guesses_at_another(owner):
    add_user("colleague", "reviewer", actor="test", password=PASSWORD)
    log_in(colleague := Client(), name="colleague")

    guess_five_times()

    assert log_in(colleague).status_code == 429


def test_guesses_on_the_account_page_are_limited_and_never_stored(browser):
    for _ in range(5):
        change_password(browser, current="a-near-miss")

    assert "Too many wrong passwords" in change_password(browser).text
    assert User.objects.get().check_password(PASSWORD)
    stored = str(list(AccessAttempt.objects.values()))
    assert "current_password" in stored
    assert not re.search(f"a-near-miss|{NEW}|{PASSWORD}", stored)


@pytest.mark.parametrize("name", ["", "a\x00b", "ß" * 150, "x" * 5_000])
def test_an_odd_name_is_only_a_failed_login(db, name):
    assert "do not match" in log_in(Client(), name=name).text


@pytest.mark.parametrize("odd", [{"path": "/login/?a=%00"}, {"data": {"next": "\x00"}}])
def test_an_odd_request_is_only_a_failed_login(db, client, odd):
    typed = {"username": "nobody", "password": "guess"} | odd.get("data", {})

    assert "do not match" in client.post(odd.get("path", "/login/"), typed).text
