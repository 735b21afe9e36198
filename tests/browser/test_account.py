from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.browser import serious_violations
from tests.support.receivers import Receiver
from tests.support.site import PASSWORD


def test_a_person_sets_their_address_and_makes_a_token(workbench, visit):
    page = visit(workbench, viewport={"width": 360, "height": 740})
    page.locator(".menu summary").click()
    page.get_by_role("link", name="Account").click()
    page.get_by_label("Email address").fill("reviewer@example.com")
    page.get_by_role("button", name="Save the address").click()
    expect(page.get_by_text("Nothing was changed")).to_be_visible()
    assert serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.locator("#address").get_by_label("Current password").fill(PASSWORD)
    page.get_by_role("button", name="Save the address").click()
    expect(page.get_by_text("Your email address is saved.")).to_be_visible()
    page.get_by_role("button", name="Create a token").click()

    bearer = {"Authorization": f"Bearer {page.locator('#token').inner_text()}"}
    assert workbench.http.get("/reviews", headers=bearer).status_code == 200


def test_an_admin_adds_a_webhook_and_watches_its_test_arrive(workbench, visit):
    page = visit(workbench, "admin")
    with Receiver() as receiver:
        page.goto("/admin/approvals/webhook/add/")
        page.get_by_label("Name").fill("Orders")
        page.get_by_label("URL").fill(receiver.url)
        page.keyboard.press("Enter")
        secret = page.locator("pre.token").inner_text()
        page.get_by_role("link", name="Back to the webhooks").click()
        page.get_by_role("button", name="Send a test").click()

        expect(page.locator(".field-result")).to_contain_text("Sent")

    request = receiver.requests[0]
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "test"
