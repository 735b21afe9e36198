from datetime import timedelta

import pytest
from allauth.mfa.models import Authenticator
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from approvals.accounts.signing_in import configuration
from approvals.accounts.users import add_user, issue_token
from approvals.models import AuditEvent, KillSwitch, User
from tests.approvals.accounts.conftest import (
    account,
    at,
    by_password,
    by_provider,
    is_logged_in,
    mapped,
    status_with,
)
from tests.approvals.accounts.test_provider import DANA, recovery_link
from tests.support.provider import code_for


def add_app(page):
    """Returns the app's key and the recovery codes."""
    form = page.open("/account/second-factor/app/")
    key = form.text_of("#key")
    return key, form.press("Add the app", {"code": code_for(key)}).text_of("#codes").split()


def require(*roles):
    configuration.change({"second_factor_roles": list(roles)}, "test")


@pytest.fixture
def dana():
    return account(role="admin")


def test_a_password_alone_opens_nothing_once_there_is_a_second_factor(dana):
    key, _ = add_app(by_password())

    asked = by_password(address="/history/")

    assert (asked.url, is_logged_in(asked)) == ("/login/second-factor/", False)
    assert asked.open("/admin/login/").url.startswith("/login/?next=")
    assert "not accepted" in asked.press("Log in", {"code": "000000"}).text
    code = code_for(key)
    assert asked.press("Log in", {"code": f" {code[:3]} {code[3:]}"}).url == "/history/"
    assert "works only once" in by_password().press("Log in", {"code": code}).text


def test_the_provider_and_a_recovery_link_are_no_way_round_it(provider):
    mapped("support")
    key, _ = add_app(by_provider(provider, **DANA))

    asked, linked = by_provider(provider), at(recovery_link("dana@corp.example")).press("Log in")

    assert (is_logged_in(asked), is_logged_in(linked)) == (False, False)
    assert asked.press("Log in", {"code": code_for(key)}).url == "/account/"


def test_a_recovery_code_is_shown_once_and_works_once(dana):
    page = by_password()
    _, codes = add_app(page)

    assert codes[0] not in page.open("/account/second-factor/codes/").text
    assert is_logged_in(by_password().press("Log in", {"code": codes[0]}))
    assert not is_logged_in(by_password().press("Log in", {"code": codes[0]}))


def test_five_wrong_codes_stop_guessing_from_any_browser(dana):
    key, _ = add_app(by_password())
    for _ in range(5):
        by_password().press("Log in", {"code": "000000"})

    assert "Too many wrong codes" in by_password().press("Log in", {"code": code_for(key)}).text
    call_command("recover", "dana", "--remove-second-factor")
    assert add_app(by_password())[0] != key


def test_reloading_the_page_keeps_the_key_that_was_scanned(dana):
    page = by_password(address="/account/second-factor/app/")
    key = page.text_of("#key")

    page.open(page.url).press("Add the app", {"code": code_for(key)})

    assert User.objects.get().second_factor_since
    page.open("/account/second-factor/app/remove/").press("Remove it")
    assert page.open("/account/second-factor/app/").text_of("#key") != key


def test_adding_one_ends_the_logins_that_never_had_it(dana):
    stolen, own = by_password(), by_password()

    add_app(own)

    assert (is_logged_in(stolen), is_logged_in(own)) == (False, True)
    assert AuditEvent.objects.filter(kind="user.second_factor_added").exists()


def test_a_role_that_needs_one_can_do_nothing_else_first(dana):
    page = by_password(address="/admin/sign-in/").press("Save", {"second_factor_roles": "admin"})

    assert "Your role needs a second factor" in page.text
    for address in ("/", "/admin/", "/admin/login/", "/audit.csv", "/account/"):
        assert page.open(address).url == "/account/second-factor/"
    for address in ("/account/tokens/", "/kill-switch/", "/admin/approvals/apitoken/add/"):
        assert page.client.post(address, {"user": dana.pk}).status_code == 403
    assert (dana.tokens.exists(), KillSwitch.objects.exists()) == (False, False)
    add_app(page)
    assert page.open("/admin/").url == "/admin/"


def test_a_token_that_a_password_alone_could_have_made_is_refused(dana):
    old, unaffected = issue_token(dana, "test"), issue_token(account("other"), "test")
    of_a_program = issue_token(add_user("metrics", "admin", actor="test"), "test")

    require("admin")

    for address in ("/api/v1/reviews", "/metrics"):
        refused = Client().get(address, headers={"Authorization": f"Bearer {old}"})
        assert (refused.status_code, "needs a second factor" in refused.text) == (403, True)
    add_app(page := by_password())
    new = page.open("/account/").press("Create a token").text_of("#token")
    assert [*map(status_with, (old, new, unaffected, of_a_program))] == [403, 200, 200, 200]
    assert page.open("/account/").text.count("Refused: older") == 1


def test_changing_it_takes_a_recent_login_with_the_second_factor(dana, time_machine):
    key, _ = add_app(page := by_password())
    time_machine.move_to(timezone.now() + timedelta(minutes=16))
    removal = "/account/second-factor/app/remove/"

    assert "Log in again" in page.open(removal).text
    asked = by_password(address=removal, client=page.client)
    assert page.client.post(removal).url.startswith("/login/")
    asked.press("Log in", {"code": code_for(key)}).press("Remove it")

    assert not Authenticator.objects.exists()
    assert is_logged_in(by_password())


def test_an_admin_or_the_command_line_removes_a_lost_one(dana):
    other = account("other")
    add_app(lost := by_password("other"))
    add_app(admin := by_password())

    form = admin.open(f"/admin/approvals/user/{other.pk}/change/")
    typed = {"role": "reviewer", "is_active": "on", "remove_second_factor": "on"}
    form.client.post(form.url, typed)

    assert (is_logged_in(lost), is_logged_in(by_password("other"))) == (False, True)
    assert is_logged_in(at(recovery_link("dana", "--remove-second-factor")).press("Log in"))


def test_its_secrets_are_stored_encrypted_and_follow_a_change_of_key(dana, rekey):
    key, codes = add_app(by_password())
    assert key not in str([*Authenticator.objects.values_list("data")])

    rekey()

    for code in (code_for(key), codes[0]):
        assert is_logged_in(by_password().press("Log in", {"code": code}))
