"""Chromium, a real OpenID provider, an authenticator app's codes and a passkey."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import faults_when_unfolded
from tests.support.provider import code_for, running_provider
from tests.support.site import PASSWORD, Site

A_DEVICE = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasUserVerification": True,
    "isUserVerified": True,
}


@pytest.fixture(scope="module")
def company(mode, tmp_path_factory):
    with (
        running_provider() as provider,
        Site(tmp_path_factory.mktemp("company"), mode, **provider.env) as site,
    ):
        site.url = site.url.replace("127.0.0.1", "localhost")  # a passkey needs a host name
        site.provider = provider
        yield site.start(workers=0)


def log_out(page):
    page.goto("/account/")
    page.locator(".menu summary").click()
    page.get_by_role("button", name="Log out").click()


def through_provider(page, subject):
    page.get_by_role("link", name="Log in with single sign-on").click()
    page.get_by_placeholder("sub").fill(subject)
    page.get_by_role("button", name="Authorize").click()


def test_single_sign_on_with_a_second_factor_that_an_admin_requires(company, visit):
    company.provider.add("dana-1", preferred_username="dana", groups=["Support"])
    page = visit(company, "admin")
    page.goto("/admin/approvals/providergroup/add/")
    page.get_by_label("Name").fill("support")
    page.get_by_label("Role").select_option("Auditor")
    page.get_by_label("finance").check()
    page.get_by_role("button", name="Map a group").click()
    page.goto("/admin/sign-in/")
    page.get_by_label("Auditor").check()
    faults = faults_when_unfolded(page)
    page.get_by_role("button", name="Save").click()
    log_out(page)
    faults += faults_when_unfolded(page)

    through_provider(page, "stranger")
    expect(page.locator("main [role=alert]")).to_contain_text("None of your groups")
    page.get_by_role("link", name="Back to logging in").click()
    through_provider(page, "dana-1")
    expect(page.get_by_text("Your role needs a second factor")).to_be_visible()
    faults += faults_when_unfolded(page)
    page.get_by_role("link", name="Add an app").click()
    key = page.locator("#key").inner_text()
    faults += faults_when_unfolded(page)
    page.get_by_label("The code").fill(code_for(key))
    page.get_by_role("button", name="Add the app").click()
    page.get_by_role("link", name="I have saved them").click()
    log_out(page)

    page.goto("/account/")
    through_provider(page, "dana-1")
    page.get_by_label("A code from your app").fill(code_for(key))
    faults += faults_when_unfolded(page)
    page.get_by_role("button", name="Log in").click()

    expect(page.locator(".facts")).to_have_text("danaAuditorfinance")
    assert faults == []


def test_a_passkey_is_a_second_factor(company, visit):
    page = visit(company, "finance1")
    device = page.context.new_cdp_session(page)
    device.send("WebAuthn.enable")
    added = device.send("WebAuthn.addVirtualAuthenticator", {"options": A_DEVICE})
    page.goto("/account/second-factor/passkey/")
    page.get_by_role("button", name="Add the passkey").click()
    expect(page.locator("#codes")).to_be_visible()

    def log_in():
        log_out(page)
        page.get_by_label("Username").fill("finance1")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Use a passkey").click()

    log_in()
    expect(page.get_by_role("heading", name="Queue")).to_be_visible()
    device.send("WebAuthn.clearCredentials", added)
    log_in()
    expect(page.get_by_role("alert").filter(has_text="no passkey")).to_be_visible()


def test_a_person_connects_the_account_that_they_have(company, visit):
    company.shell("from approvals.models import *; ProviderGroup(name='r', role='reviewer').save()")
    company.provider.add("old-1", groups=["r"])
    page = visit(company, "finance2")
    page.goto("/account/")

    page.get_by_role("link", name="Connect").click()
    page.get_by_role("button", name="Connect").click()
    page.get_by_placeholder("sub").fill("old-1")
    page.get_by_role("button", name="Authorize").click()

    expect(page.locator("#ways-in")).to_contain_text("Single sign-on connected")
    expect(page.locator(".facts")).to_have_text("finance2Reviewer")
