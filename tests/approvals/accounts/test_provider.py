"""Single sign-on, against a real OpenID provider."""

import io
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from approvals.accounts.signing_in import admission, configuration
from approvals.accounts.users import change_user, issue_token
from approvals.core.errors import Conflict
from approvals.models import AuditEvent, ProviderGroup, SignInSettings, User
from hitl_site import environment
from tests.approvals.accounts.conftest import (
    PASSWORD,
    account,
    at,
    by_password,
    by_provider,
    is_logged_in,
    mapped,
    status_with,
)

DANA = {"email": "dana@corp.example", "email_verified": True, "groups": ["Support"]}


@pytest.fixture(autouse=True)
def _support(_database):
    mapped("support", groups=["support"])


def rights_of(name="dana@corp.example"):
    user = User.objects.get(username=name)
    return user.role, sorted(map(str, user.groups.all()))


def test_each_login_gives_the_role_and_groups_of_that_moment(provider):
    mapped("leads", "admin")
    mapped("money", "", ["finance"])
    assert by_provider(provider, **DANA).url == "/account/"
    assert rights_of() == ("reviewer", ["support"])

    by_provider(provider, **DANA | {"groups": ["leads", "money", "unmapped"]})

    assert (rights_of(), User.objects.count()) == (("admin", ["finance"]), 1)
    assert AuditEvent.objects.filter(kind="user.changed").last().data["changes"] == {
        "role": {"old": "reviewer", "new": "admin"},
        "groups": {"old": ["support"], "new": ["finance"]},
    }


def test_auditing_one_team_and_reviewing_for_another_does_not_decide_for_both(provider):
    mapped("hr-audit", "auditor", ["hr"])

    by_provider(provider, **DANA | {"groups": ["support", "hr-audit"]})

    assert rights_of() == ("reviewer", ["support"])


@pytest.mark.parametrize("groups", [["other"], [], None, "other", [5, {}], ["money"]])
def test_a_person_with_no_mapped_role_gets_no_account(provider, groups):
    mapped("money", "", ["finance"])

    page = by_provider(provider, **DANA | {"groups": groups})

    assert (page.status, User.objects.count()) == (403, 0)
    assert "None of your groups" in page.text


def test_losing_the_last_group_ends_logins_and_tokens_until_it_is_back(provider):
    earlier = by_provider(provider, **DANA)
    token = issue_token(User.objects.get(), "test")

    assert by_provider(provider, **DANA | {"groups": []}).status == 403

    assert (is_logged_in(earlier), status_with(token)) == (False, 401)
    assert is_logged_in(by_provider(provider, **DANA))
    assert status_with(token) == 401


def test_a_login_does_not_undo_an_admins_deactivation(provider):
    by_provider(provider, **DANA)
    change_user(User.objects.get(), "test", {"is_active": False})

    assert "deactivated" in by_provider(provider).text


@pytest.mark.parametrize(
    ("claim", "kind", "name", "claims"),
    [
        ("realm_access.roles", "group", "/Ops", {"realm_access": {"roles": ["/ops"]}}),
        ("https://corp.example/groups", "group", "ops", {"https://corp.example/groups": "ops"}),
        ("groups", "domain", "corp.example", {"hd": "corp.example"}),
        ("groups", "address", "Dana@corp.example", {"email_verified": True}),
        ("groups", "address", "dana@corp.example", {"xms_edov": True}),
    ],
)
def test_each_providers_way_of_saying_who_belongs(provider, claim, kind, name, claims):
    configuration.change({"groups_claim": claim}, "test")
    mapped(name, "auditor", kind=kind)
    assert by_provider(provider, "other", email="dana@corp.example", groups=[]).status == 403

    by_provider(provider, email="dana@corp.example", **claims)

    assert rights_of() == ("auditor", [])


def test_groups_that_only_the_user_information_has_count(provider):
    provider.forge_token(groups=None)

    assert is_logged_in(by_provider(provider, **DANA))


def test_groups_that_entra_leaves_out_for_their_number_change_nothing(provider):
    earlier = by_provider(provider, **DANA)

    page = by_provider(provider, email="dana@corp.example", _claim_names={"groups": "src1"})

    assert ("too many groups" in page.text, is_logged_in(earlier)) == (True, True)


@pytest.mark.parametrize(
    ("forgery", "cause"),
    [
        ({"iss": "https://other.example"}, "another issuer"),
        ({"aud": "other"}, "another audience"),
        ({"aud": ["hitl", "other"], "azp": "other"}, "another audience"),
        ({"nonce": "other"}, "nonce of another login"),
        ({"nonce": None}, "nonce of another login"),
        ({"exp": 1_000}, "has expired"),
        ({"exp": None}, "cannot be read"),
        ({"sub": "other"}, "name two people"),
        ({"publishing_the_key": False}, "signature that none of the provider's keys made"),
        ({"algorithm": "none"}, "no signature"),
        ({"algorithm": "HS256"}, "no signature"),
    ],
)
def test_a_wrong_token_logs_nobody_in_and_says_why(provider, forgery, cause):
    provider.forge_token(**forgery)

    page = by_provider(provider, **DANA)

    assert (page.status, cause in page.text) == (403, True), page.text
    assert (is_logged_in(page), User.objects.count()) == (False, 0)


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        ("/.well-known/openid-configuration", {"issuer": "https://x.example"}, "issuer is https"),
        ("/oauth2/token", {"id_token": None}, "cannot be read"),
        ("/jwks", {"keys": []}, "none of the provider's keys"),
    ],
)
def test_a_provider_that_is_wrongly_set_up_is_named(provider, path, change, cause):
    provider.change(path, lambda reply: reply | change)

    assert cause in by_provider(provider, **DANA).text


def test_a_provider_that_is_down_is_named(provider, settings):
    settings.HITL_OIDC_ISSUER += "/gone"

    assert "configuration could not be read" in by_provider(provider).text


def test_the_way_back_works_once_and_only_in_the_browser_that_left(provider):
    provider.add("sub-1", **DANA)
    browser = Client()
    leaving = browser.get("/login/provider/").url
    back = provider.authorize(leaving, sub="sub-1")

    assert "code_challenge_method=S256" in leaving
    assert "not started in this browser" in at(back).text
    assert is_logged_in(at(back, browser))
    assert at(back, browser).url == "/"
    browser.logout()
    assert "has been used" in at(back, browser).text


def test_a_refusal_at_the_provider_is_passed_on(provider):
    browser = Client()
    back = provider.authorize(browser.get("/login/provider/").url, action="deny")

    assert "The provider did not log you in" in at(back, browser).text


@pytest.mark.parametrize(
    ("here", "there", "is_joined"), [(True, True, True), (True, False, False), (False, True, False)]
)
def test_accounts_are_joined_only_by_an_address_that_both_sides_have_verified(
    provider, here, there, is_joined
):
    account(email="Dana@corp.example", email_is_verified=here)

    page = by_provider(provider, **DANA | {"email_verified": there})

    assert (is_logged_in(page), User.objects.count()) == (is_joined, 1)
    assert is_joined or "press Connect under Account" in page.text


def test_typing_someone_elses_address_does_not_catch_their_login(provider):
    account("mallory", email="mallory@corp.example", email_is_verified=True)
    typed = {"email": "dana@corp.example", "current_password": PASSWORD}
    by_password("mallory").press("Save the address", typed)

    assert not is_logged_in(by_provider(provider, **DANA))


def test_a_person_connects_their_own_account_which_then_logs_in_only_that_way(provider):
    token, earlier = issue_token(account(), "test"), by_password()
    provider.add("sub-1", **DANA | {"preferred_username": "dana"})
    assert "press Connect" in by_provider(provider).text
    leaving = by_password().follow("a[href='/account/provider/']").press("Connect")

    page = leaving.open(provider.authorize(leaving.html.select_one("main a")["href"], sub="sub-1"))

    assert "Single sign-on connected" in page.text
    assert (rights_of("dana"), status_with(token)) == (("reviewer", ["support"]), 200)
    assert is_logged_in(by_provider(provider))
    assert "logs in with single sign-on" in (refused := by_password()).text
    assert (is_logged_in(refused), is_logged_in(earlier)) == (False, False)
    admission.disconnect(User.objects.get(), "test")
    assert is_logged_in(by_password())


def test_nobody_gets_a_second_account(provider):
    account("carol")
    by_provider(provider, **DANA)

    without_address = by_provider(provider, "sub-2", **DANA | {"email": "Carol@corp.example"})
    made_anew = by_provider(provider, "sub-3", **DANA)

    assert ("press Connect" in without_address.text, User.objects.count()) == (True, 2)
    assert "an admin can disconnect it" in made_anew.text


def test_a_claim_whose_name_was_mistyped_takes_nobodys_access(provider):
    earlier = by_provider(provider, **DANA)
    configuration.change({"groups_claim": "group"}, "test")

    assert "no claim named “group”" in by_provider(provider).text
    assert is_logged_in(earlier)
    configuration.change({"groups_claim": "groups"}, "test")
    by_provider(provider, email="dana@corp.example")
    assert not is_logged_in(earlier)


def test_connecting_does_not_take_away_the_last_admin(provider):
    account(role="admin", email="dana@corp.example", email_is_verified=True)

    assert "last admin" in by_provider(provider, **DANA).text
    assert rights_of("dana") == ("admin", [])


@pytest.mark.parametrize("issuer", ["", "https://new.example"])
def test_an_admin_of_a_former_provider_is_no_way_in(provider, settings, issuer):
    mapped("leads", "admin")
    assert is_logged_in(by_provider(provider, email="dana@corp.example", groups=["Leads"]))
    root = account("root", "admin")
    settings.HITL_OIDC_ISSUER = issuer

    with pytest.raises(Conflict, match="last admin"):
        change_user(root, "test", {"is_active": False})


@pytest.mark.parametrize(
    ("name", "given"),
    [("root@terminal", "root@terminal-2"), ("System", "System-2"), ("shop", "shop-2")],
)
def test_nobody_gets_the_name_of_the_site_a_terminal_or_an_application(provider, name, given):
    account("shop", "agent")

    by_provider(provider, preferred_username=name, groups=["support"])

    assert rights_of(given) == ("reviewer", ["support"])


def test_the_same_subject_at_another_issuer_is_someone_else(provider, settings):
    by_provider(provider, **DANA)
    settings.HITL_OIDC_ISSUER = provider.issuer.replace("localhost", "127.0.0.1")

    assert not is_logged_in(by_provider(provider, email="eve@x.example", groups=[]))
    assert User.objects.get().is_active


def test_a_login_through_the_provider_lasts_twelve_hours(provider, time_machine):
    page = by_provider(provider, **DANA)

    time_machine.move_to(timezone.now() + timedelta(hours=12, minutes=1))

    assert not is_logged_in(page)


def test_passwords_are_turned_off_only_by_an_admin_who_came_through_the_provider(provider):
    mapped("leads", "admin")
    account(role="admin")
    with_password = by_password(address="/admin/sign-in/")
    assert "through the provider first" in with_password.press("Save", {"passwords": ""}).text

    lead = by_provider(provider, email="lead@corp.example", groups=["leads"])
    lead.open("/admin/sign-in/").press("Save", {"passwords": ""})

    assert (is_logged_in(lead), is_logged_in(with_password)) == (True, False)
    refused = Client().post("/login/", {"username": "dana", "password": PASSWORD})
    assert (refused.status_code, "Passwords are turned off" in refused.text) == (403, True)
    assert (at("/reset/").status, at("/login/").html.find(id="id_password")) == (403, None)


def recovery_link(*arguments):
    call_command("recover", *arguments, stdout=(printed := io.StringIO()), stderr=io.StringIO())
    return printed.getvalue().strip()


def test_the_command_line_is_the_way_back_in():
    account(role="admin")
    configuration.change({"passwords": False}, "test")
    link = recovery_link(" Dana ")
    assert not is_logged_in(at(link))

    at(link).press("Log in").open("/admin/sign-in/").press("Save", {"passwords": "on"})

    assert SignInSettings.current().passwords
    assert "no longer works" in at(link).text
    with pytest.raises(CommandError, match="No person"):
        recovery_link("nobody")


def test_the_command_line_lets_in_an_admin_whom_a_mapping_shut_out_and_no_leaver(provider):
    mapped("leads", "admin")
    by_provider(provider, **DANA | {"groups": ["leads"]})
    by_provider(provider, **DANA | {"groups": []})
    account("gone", is_active=False)

    assert is_logged_in(at(recovery_link("dana@corp.example")).press("Log in"))
    with pytest.raises(CommandError, match="gone is deactivated"):
        recovery_link("gone")


def test_an_admin_maps_a_group():
    account(role="admin")
    form = by_password(address="/admin/approvals/providergroup/add/")

    def send(**typed):
        return form.client.post(form.url, {"kind": "group"} | typed, follow=True).text

    assert "Choose a role" in send(name="x")
    assert "already mapped" in send(name=" SUPPORT ", role="admin")
    assert "valid email" in send(kind="address", name="not an address", role="admin")
    assert "valid domain" in send(kind="domain", name="https://x.example/", role="admin")
    send(name=" Leads ", role="admin")

    assert ProviderGroup.objects.get(name="Leads").role == "admin"


@pytest.mark.parametrize(
    ("issuer", "outcome"),
    [
        (" https://a.example/realms/B/ ", "https://a.example/realms/B"),
        ("https://a.example/.well-known/openid-configuration", "https://a.example"),
        ("http://a.example", "Write it like"),
        ("", "HITL_OIDC_ISSUER is not set"),
    ],
)
def test_the_issuer_as_people_paste_it(monkeypatch, issuer, outcome):
    for name, value in {"ISSUER": issuer, "CLIENT_ID": "a", "CLIENT_SECRET": "b"}.items():
        monkeypatch.setenv(f"HITL_OIDC_{name}", value)

    if outcome.startswith("https"):
        assert environment.provider() == (outcome, "a", "b")
    else:
        with pytest.raises(ImproperlyConfigured, match=outcome):
            environment.provider()
