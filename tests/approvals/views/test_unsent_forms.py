import re
from uuid import uuid4

import pytest
from django.test import Client

from approvals.models import KillSwitch
from tests.hitl_site.test_permissions import routes
from tests.support.desk import user
from tests.support.pages import Page, open_page
from tests.support.work import refund

PASSWORD = "a long enough password"


@pytest.fixture
def admin(db):
    account = user("boss", "admin")
    account.set_password(PASSWORD)
    account.save()
    return account


def logged_out(page):
    page.client.logout()
    return page


def log_in(page):
    return page.press("Log in", {"username": "boss", "password": PASSWORD})


def way_back(page):
    return page.html.find("a", string="Go back")["href"]


def addresses():
    stand_ins = {"uuid": str(uuid4()), "int": "1", "path": "1", "": "1"}
    for route in routes():
        if not route.startswith(("api/", "login/", "reset/", "admin/login/")) and "(" not in route:
            yield "/" + re.sub(r"<(?:(\w+):)?\w+>", lambda found: stand_ins[found[1] or ""], route)


@pytest.mark.parametrize("start", ["/runs/", "/admin/approvals/user/"])
def test_stopping_agents_after_the_login_has_ended_says_so_and_offers_the_button(admin, start):
    login = logged_out(open_page(start, admin)).press("Stop all agents")
    assert "Your login had ended. Nothing was stopped." in login.text

    page = log_in(login)

    assert (page.status, page.text_of("h1")) == (200, "Nothing was stopped")
    assert not KillSwitch.objects.exists()
    page.html.header.decompose()  # it has the same button
    assert page.press("Stop all agents").url == start
    assert KillSwitch.objects.on_everything().exists()


def test_a_decision_after_the_login_has_ended_leads_back_to_its_review(waiting, admin):
    review = waiting(refund())

    page = log_in(logged_out(open_page(review, admin)).press("Approve"))

    assert (page.text_of("h1"), way_back(page)) == ("Nothing was done", review.get_absolute_url())
    assert not review.decisions.exists()


def test_logging_out_twice_ends_on_the_login_page(admin):
    assert log_in(logged_out(open_page("/runs/", admin)).press("Log out")).url == "/"


def test_no_address_ends_on_a_405_when_it_is_opened(admin):
    (client := Client()).force_login(admin)

    replies = {address: client.get(address) for address in addresses()}

    assert [address for address, reply in replies.items() if reply.status_code == 405] == []
    for address in ("/logout/", "/account/tokens/", "/admin/approvals/apitoken/1/revoke/"):
        page = Page(client, replies[address])
        assert (page.text_of("h1"), way_back(page)) == ("Nothing was done", "/")


@pytest.mark.parametrize("back", ["https://elsewhere.example/", "javascript:alert(1)", "/login/"])
def test_the_way_back_stays_on_the_site(admin, back):
    assert way_back(open_page(f"/kill-switch/?unsent={back}", admin)) == "/"


def test_a_wrong_method_is_explained_and_the_api_keeps_its_json(admin):
    client = open_page("/", admin).client

    reply = client.post("/audit/")

    assert (reply.status_code, reply["Allow"]) == (405, "GET")
    assert "Nothing was done" in reply.text
    assert "takes POST" in client.get("/api/v1/assess").json()["detail"]
