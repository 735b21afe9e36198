"""SCIM, with the requests that Okta and Entra document."""

import pytest
from django.test import Client

from approvals.accounts.signing_in import configuration
from approvals.accounts.users import change_user, issue_token
from approvals.models import AuditEvent, SlackIdentity, User
from tests.approvals.accounts.conftest import (
    account,
    by_password,
    by_provider,
    is_logged_in,
    mapped,
    status_with,
)

DANA = {
    "schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"],
    "userName": "dana@corp.example",
    "externalId": "sub-1",
    "name": {"givenName": "Dana"},
    "emails": [{"primary": True, "value": "d.doe@corp.example", "type": "work"}],
    "active": True,
}


def patch(*operations):
    return "PATCH", {"Operations": list(operations)}


LEAVING = {
    "Okta": patch({"op": "replace", "value": {"active": False}}),
    "Okta, whole": ("PUT", DANA | {"active": False}),
    "Entra": patch({"op": "Replace", "path": "active", "value": "False"}),
    "Entra, renaming": patch(
        {"op": "Replace", "path": "userName", "value": "5b50dana@corp.example"},
        {"op": "Replace", "path": "externalId", "value": "gone"},
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "gone@corp.example"},
        {"op": "Add", "path": "title", "value": "None"},
        {"op": "Replace", "path": "active", "value": False},
    ),
    "deleted": ("DELETE", {}),
}
RETURNING = patch({"op": "replace", "path": "active", "value": True})


@pytest.fixture
def scim():
    client = Client(headers={"Authorization": f"Bearer {configuration.replace_scim_token('test')}"})

    def send(path="", method="GET", body=None):
        address = f"/scim/v2/Users{path}"
        if method == "GET":
            return client.get(address)
        return getattr(client, method.lower())(address, body, "application/scim+json")

    return send


def listed(scim, person=DANA):
    reply = scim("", "POST", person)
    assert reply.status_code == 201
    return f"/{reply.json()['id']}"


@pytest.mark.parametrize("request_", LEAVING.values(), ids=LEAVING)
def test_a_leaver_loses_logins_tokens_and_slack_at_once(scim, provider, request_):
    mapped("leads", "admin")
    page = by_provider(provider, preferred_username="dee", groups=["leads"])
    dana, stays = User.objects.get(), account("stays")
    token = issue_token(dana, "test")
    SlackIdentity.objects.create(user=dana, member_id="U1")

    assert scim(listed(scim), *request_).status_code in (200, 204)

    assert (is_logged_in(page), status_with(token), SlackIdentity.objects.count()) == (
        False,
        401,
        0,
    )
    assert "deactivated" in by_provider(provider).text
    assert list(User.objects.filter(is_active=True)) == [stays]
    assert AuditEvent.objects.last().actor == "SCIM"


@pytest.mark.parametrize(
    ("name", "addresses"),
    [("Dana@corp.example", []), ("dd", ["D.Doe@corp.example"]), ("dd", ["dana@corp.example", ""])],
)
def test_an_account_that_has_only_a_password_is_found_by_name_or_any_address(scim, name, addresses):
    user = account(name)
    for address in addresses:
        change_user(user, "test", {"email": address})

    scim(listed(scim), *LEAVING["Okta"])

    assert not is_logged_in(by_password(name))


def test_someone_who_left_before_their_first_login_gets_no_account(scim, provider):
    mapped("support")
    scim(listed(scim), "DELETE", {})

    assert "deactivated" in by_provider(provider, groups=["support"]).text
    assert not User.objects.exists()


def test_it_reactivates_only_whom_it_deactivated(scim):
    dana, twin = account("dana@corp.example"), account("twin", email="d.doe@corp.example")
    change_user(twin, "test", {"is_active": False})
    path = listed(scim)
    scim(path, *LEAVING["Okta"])

    assert scim(path, "PUT", {"userName": "dana@corp.example"}).json()["active"] is False
    scim(path, *RETURNING)

    assert list(User.objects.filter(is_active=True)) == [dana]


RENAMED = ("PUT", {"userName": "d.ng@corp.example", "externalId": "dng"})


@pytest.mark.parametrize("leaving", [[LEAVING["deleted"]], [LEAVING["Okta"], RENAMED]])
def test_a_name_that_passes_to_a_new_person_does_not_bring_the_old_account_back(scim, leaving):
    account("dana@corp.example")
    path = listed(scim)
    for request_ in leaving:
        scim(path, *request_)

    scim(listed(scim, DANA | {"externalId": "sub-2", "active": False}), *RETURNING)

    assert not User.objects.get().is_active


def test_someone_who_was_renamed_before_they_left_is_found(scim):
    path = listed(scim)
    account("dana@corp.example")

    scim(path, *RENAMED)
    scim(path, *LEAVING["Entra"])

    assert not User.objects.get().is_active


def test_someone_whom_only_their_login_has_renamed_is_found(scim, provider):
    mapped("support")
    path = listed(scim, {"userName": "dana@corp.example"})
    for name in ("dana@corp.example", "d.ng@corp.example"):
        by_provider(provider, preferred_username=name, groups=["support"])

    scim(path, *LEAVING["Entra"])

    assert not User.objects.get().is_active


def test_a_leaver_takes_along_nobody_who_once_had_their_name(scim, provider):
    mapped("support")
    for name in ("maiden", "married"):
        by_provider(provider, "sub-9", preferred_username=name, groups=["support"])
    account("dana@corp.example"), account("dave")
    scim(listed(scim), *RENAMED)

    for name in ("maiden", "dana@corp.example"):
        scim(listed(scim, {"userName": name, "externalId": "dave"}), *LEAVING["Okta"])

    assert not User.objects.filter(is_active=False).exists()


@pytest.mark.parametrize("later", [LEAVING["Okta"], LEAVING["deleted"]])
def test_a_leavers_entry_leaves_alone_whoever_has_their_address_now(scim, provider, later):
    mapped("support")
    account("dd", email="d.doe@corp.example")
    path = listed(scim)
    scim(path, "PUT", DANA | {"userName": "0a1b", "active": False})
    listed(scim, DANA | {"externalId": "nickname"})
    newcomer = by_provider(provider, "sub-2", email="d.doe@corp.example", groups=["support"])

    scim(path, *later)

    assert (is_logged_in(newcomer), User.objects.get(username="dd").is_active) == (True, False)


def test_someone_hired_again_under_a_new_name_comes_back_from_a_suspension(scim, provider):
    mapped("support")
    by_provider(provider, groups=["support"])
    scim(listed(scim), *LEAVING["deleted"])
    path = listed(scim, DANA | {"userName": "d.ng@corp.example"})
    change_user(User.objects.get(), "test", {"is_active": True})

    scim(path, *LEAVING["Okta"])
    assert not User.objects.get().is_active
    scim(path, *RETURNING)

    assert User.objects.get().is_active


def test_a_shared_address_does_not_tie_someone_who_is_known_by_id(scim, provider):
    mapped("support")
    listed(scim)
    dana = by_provider(provider, email="d.doe@corp.example", groups=["support"])

    scim(listed(scim, DANA | {"userName": "max", "externalId": "sub-2"}), *LEAVING["Okta"])

    assert (is_logged_in(dana), is_logged_in(by_provider(provider))) == (True, True)


def test_admin_names_those_whom_it_cannot_reach(scim):
    account(role="admin", email="dana@corp.example"), account("carol")
    listed(scim)

    assert by_password(address="/admin/sign-in/").text_of(".notice.warn").endswith("there: carol")


def test_a_provider_looks_people_up_before_it_adds_them(scim):
    path = listed(scim)
    listed(scim, {"USERNAME": "other"})

    def found(query):
        reply = scim(f"?{query}").json()
        return reply["totalResults"], [f"/{each['id']}" for each in reply["Resources"]]

    assert found('filter=userName eq "DANA@corp.example"') == (1, [path])
    assert found('filter=externalId eq "sub-1"') == (1, [path])
    assert found('filter=userName eq "nobody"') == (0, [])
    assert found("startIndex=1&count=1") == (2, [path])
    assert scim("", "POST", DANA).json()["scimType"] == "uniqueness"


@pytest.mark.parametrize(
    ("query", "method", "body", "cause"),
    [
        ('?filter=title co "x"', "GET", None, "The filter must be"),
        ("?count=many", "GET", None, "whole number"),
        ("", "POST", "{", "JSON object"),
        ("", "POST", "[" * 100_000, "JSON object"),
        ("", "POST", {"userName": " "}, "username"),
        ("", "POST", {"userName": "a\x00"}, "username"),
        ("", "POST", {"userName": "a", "active": "maybe"}, "active"),
        (None, *patch({"op": "move"}), "op"),
        (None, *patch({"op": "replace", "value": 5}), "takes an object"),
    ],
    ids=range(9),
)
def test_a_bad_request_says_why(scim, query, method, body, cause):
    reply = scim(listed(scim) if query is None else query, method, body)

    assert (reply.status_code, cause in reply.json()["detail"]) == (400, True)


def test_the_token_is_shown_once_and_opens_nothing_else():
    account(role="admin")
    page = by_password(address="/admin/sign-in/").press("Make a token")
    token = page.text_of(".token")
    client = Client(headers={"Authorization": f"Bearer {token}"})

    assert (client.get("/scim/v2/Users").status_code, status_with(token)) == (200, 401)
    assert token not in page.open(page.url).text
    page.press("Revoke it")
    assert client.get("/scim/v2/Users").status_code == 401
