"""What must follow from changing a user, whichever way it is done."""

import io
import re
from unittest import mock

import pytest
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import Group
from django.contrib.auth.tokens import default_token_generator
from django.core.management import call_command
from django.test import Client

from approvals.accounts.users import issue_token, user_for_token
from approvals.core.reviews.permissions import why_not
from approvals.integrations.mail import password_reset
from approvals.models import AuditEvent, User
from tests.support.desk import user
from tests.support.work import TWO_FROM_FINANCE, refund

OLD, NEW = "the password she forgot", "the password she is given"
INDEPENDENT = "rules: [{name: own, when: 'true', then: full, independent: true}]"


def edit(admin, account, without=(), **typed):
    page = admin.open(f"approvals/user/{account.pk}/change/")
    for name in without:
        del page.values[name]
    return page.send(**typed)


def in_admin(admin, account, **changes):
    off = [name for name, value in changes.items() if value is False]
    edit(admin, account, off, **{k: v for k, v in changes.items() if k not in off})


def by_saving(admin, account, **changes):
    stored = User.objects.get(pk=account.pk)
    vars(stored).update(changes)
    stored.save()


@pytest.fixture
def dana(db):
    account = user("Dana")
    account.email = "dana@example.com"
    account.set_password(OLD)
    account.save()
    return account


def reset_link(account):
    account.refresh_from_db()
    with mock.patch.object(password_reset.mail, "send") as send:
        password_reset.send_link(account)
    return re.search(r"/reset/\S+", send.call_args.args[2])[0]


def ways_in(account):
    """A login, a token and a reset link, and a way to ask whether each still works."""
    account.refresh_from_db()
    (browser := Client()).force_login(account)
    token, link = issue_token(account, "test"), reset_link(account)
    return lambda: [
        browser.get("/account/").status_code == 200,
        user_for_token(token) is not None,
        "new_password1" in Client().get(link, follow=True).text,
    ]


@pytest.mark.parametrize("change", [in_admin, by_saving])
def test_reactivating_revives_no_login_token_or_reset_link(first, dana, change):
    for _ in range(2):
        which_work = ways_in(dana)
        assert which_work() == [True, True, True]

        change(first, dana, is_active=False)
        change(first, dana, is_active=True)

        assert which_work() == [False, False, False]


def test_each_token_that_a_deactivation_revokes_is_in_the_audit_log(first, dana):
    token = issue_token(dana, "test")

    in_admin(first, dana, is_active=False)

    event = AuditEvent.objects.get(kind="token.revoked")
    assert (event.actor, event.data["token"]) == ("admin-a", token[:11])


def test_logins_and_links_of_an_earlier_release_last_until_a_deactivation(dana):
    assert dana.get_session_auth_hash() == AbstractBaseUser.get_session_auth_hash(dana)
    assert password_reset.link_tokens.check_token(dana, default_token_generator.make_token(dana))


@pytest.mark.parametrize("change", [in_admin, by_saving])
def test_a_requester_stays_barred_when_her_address_is_changed(desk, waiting, first, dana, change):
    desk.publish(INDEPENDENT)
    review = waiting(refund(), on_behalf_of="Dana@example.com")

    for address in ("d@example.com", ""):
        change(first, dana, email=address)

        assert "You asked for this run" in why_not(User.objects.get(pk=dana.pk), review)


def set_in_admin(admin, account):
    edit(admin, account, new_password=NEW, password_again=NEW)


def set_by_command(admin, account):
    with mock.patch("getpass.getpass", return_value=NEW):
        call_command("changepassword", account.username, stdout=io.StringIO())


@pytest.mark.parametrize("set_password", [set_in_admin, set_by_command])
def test_a_new_password_ends_a_lock_out_for_that_person_alone(first, dana, set_password):
    def log_in(name, password):
        return Client().post("/login/", {"username": name, "password": password}).status_code

    for name in ["dana", "dana2"] * 5:
        log_in(name, "a wrong guess")
    assert log_in("Dana", OLD) == 429

    set_password(first, dana)

    assert (log_in("Dana", NEW), log_in("dana2", NEW)) == (302, 429)


def leave_group(admin, account):
    page = admin.open(f"auth/group/{Group.objects.get().pk}/change/")
    return page.send(members=[pk for pk in page.values["members"] if pk != str(account.pk)])


@pytest.mark.parametrize(
    "remove",
    [
        lambda admin, account: edit(admin, account, without=["is_active"]),
        lambda admin, account: edit(admin, account, without=["groups"]),
        lambda admin, account: edit(admin, account, role="agent"),
        leave_group,
    ],
)
def test_leaving_a_quorum_short_is_warned_of(desk, waiting, first, remove):
    spare, needed, last = (user(name, groups=["finance"]) for name in "abc")
    desk.publish(TWO_FROM_FINANCE)
    waiting(refund(1450))

    assert "approvers" not in remove(first, spare).text
    warned = remove(first, needed).text

    assert "The rule “large”: It needs 2 approvers, and the group finance has only 1." in warned
    assert "1 waiting review cannot be approved: it takes 2 approvers from finance" in warned
    assert "approvers" not in edit(first, last, email="c@example.com").text


def test_a_review_that_only_its_requester_could_now_approve_is_warned_of(
    desk, waiting, first, dana
):
    desk.publish(INDEPENDENT)
    waiting(refund(), on_behalf_of="admin-a")

    assert "nobody may approve" in edit(first, dana, without=["is_active"]).text


def test_an_admin_who_steps_down_lands_in_the_queue_with_a_plain_message(first, second):
    page = edit(first, first.user, role="reviewer")

    assert (page.url, page.reply.status_code) == ("/", 200)
    assert "The user “admin-a” was changed successfully." in page.text
