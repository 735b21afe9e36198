"""Users, groups, tokens and saved reasons."""

import re

import pytest
from django.contrib.auth.models import Group

from approvals.accounts.users import change_user, user_for_token
from approvals.core.errors import Conflict
from approvals.models import ApiToken, AuditEvent, SavedReason, User
from tests.support.desk import user

PASSWORD = {"new_password": "tall green ladder", "password_again": "tall green ladder"}


def page_of(visitor, account):
    return visitor.open(f"approvals/user/{account.pk}/change/")


def kinds_by(actor):
    return list(AuditEvent.objects.filter(actor=actor).values_list("kind", flat=True))


def test_a_user_is_added_with_a_role_groups_and_a_password(first):
    finance = Group.objects.create(name="finance")

    first.open("approvals/user/add/").send(PASSWORD, username="new", groups=[finance.pk])

    added = User.objects.get(username="new", role="reviewer", groups=finance, is_active=True)
    assert added.check_password("tall green ladder")
    assert kinds_by("admin-a") == ["user.added", "user.changed", "user.password_set"]
    assert "ladder" not in str([event.data for event in AuditEvent.objects.all()])


def test_a_user_added_without_a_password_cannot_log_in(first):
    first.open("approvals/user/add/").send(username="shop", role="agent")

    assert not User.objects.get(username="shop", role="agent").has_usable_password()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"username": "ADMIN-A"}, "already a user with this name"),
        ({"new_password": "123", "password_again": "123"}, "too short"),
        (dict.fromkeys(("username", *PASSWORD), "night-shift"), "too similar to the username"),
        (PASSWORD | {"password_again": "other"}, "The two passwords differ"),
    ],
)
def test_a_bad_user_is_explained(first, typed, message):
    assert message in first.open("approvals/user/add/").send({"username": "new"} | typed).text
    assert User.objects.count() == 1


def test_a_stale_page_does_not_undo_a_deactivation_or_a_new_group(first, second):
    reviewer, finance = user("reviewer"), Group.objects.create(name="finance")
    stale = page_of(first, reviewer)
    page_of(second, reviewer).send(is_active=[], groups=[finance.pk])

    stale.send(email="reviewer@example.com")

    assert User.objects.get(email="reviewer@example.com", is_active=False, groups=finance)
    change = {"email": {"old": "", "new": "reviewer@example.com"}}
    assert AuditEvent.objects.last().data == {"user": "reviewer", "changes": change}


@pytest.mark.parametrize("change", [{"role": "reviewer"}, {"is_active": []}])
def test_the_last_admin_who_can_log_in_stays(first, second, change):
    user("token-only", "admin")
    page_of(first, second.user).send(change)

    assert "last admin who can log in" in page_of(first, first.user).send(change).text
    with pytest.raises(Conflict):
        change_user(first.user, "test", {"is_active": False})
    assert [u.username for u in User.objects.all() if u.is_staff] == ["admin-a", "token-only"]


def test_an_admin_who_sets_their_own_password_stays_logged_in(first):
    assert first.open("password_change/").send(PASSWORD).url == "/admin/approvals/user/"
    assert kinds_by("admin-a") == ["user.password_set"]


def test_a_user_cannot_be_deleted(first):
    reply = first.post(f"approvals/user/{user('reviewer').pk}/delete/", {"post": "yes"}).reply

    assert (reply.status_code, User.objects.count()) == (403, 2)


def test_two_admins_changing_a_groups_members_both_count(first, second):
    one, two, three = user("one"), user("two"), user("three")
    first.open("auth/group/add/").send(name="finance", members=[one.pk])
    path = f"auth/group/{Group.objects.get().pk}/change/"
    stale = first.open(path)
    second.open(path).send(members=[two.pk])

    stale.send(members=[one.pk, three.pk])

    assert set(Group.objects.get().members.all()) == {two, three}
    assert kinds_by("admin-b") == ["group.left", "group.joined"]
    assert "already a group" in first.open("auth/group/add/").send(name="Finance").text


def test_only_an_unused_group_can_be_removed(first):
    user("member", groups=["used"])
    Group.objects.create(name="unused")

    for group in Group.objects.all():
        first.post(f"auth/group/{group.pk}/delete/", {"post": "yes"})

    assert [group.name for group in Group.objects.all()] == ["used"]
    assert kinds_by("admin-a") == ["group.removed"]


def test_a_token_is_shown_once_and_can_be_revoked(first):
    app = user("app", "agent")
    shown = first.open("approvals/apitoken/add/").send(user=app.pk)
    token = re.search(r"hitl_\S+", shown.text)[0]
    assert user_for_token(token) == app
    assert token not in first.open("approvals/apitoken/").html

    first.post(f"approvals/apitoken/{ApiToken.objects.get().pk}/revoke/")

    assert user_for_token(token) is None
    assert kinds_by("admin-a") == ["token.issued", "token.revoked"]


def test_saved_reasons_are_added_changed_and_removed_with_an_event_each(first):
    first.open("approvals/savedreason/add/").send(text="Ask for the order number")
    path = f"approvals/savedreason/{SavedReason.objects.get().pk}"
    first.open(f"{path}/change/").send(tool="refund")
    assert SavedReason.objects.get().tool == "refund"

    first.open(f"{path}/delete/").send()

    assert not SavedReason.objects.exists()
    assert kinds_by("admin-a") == [f"saved_reason.{k}" for k in ("added", "changed", "removed")]
