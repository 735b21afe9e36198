import pytest
from playwright.sync_api import expect

REFUNDS = """
from agents.examples.shop.models import Refund
print([str(refund.amount) for refund in Refund.objects.filter(order="ORD-5001")])
"""


@pytest.mark.long("production")
def test_a_newcomer_edits_a_refund_rejects_an_email_and_starts_a_run(site, visit):
    site.env["HITL_EXAMPLES"] = "1"  # for the production worker, a process of its own
    page = visit(site.start("--demo"), "demo", site.demo_password())

    page.get_by_role("link", name="Issue refund · $240.00").first.click()
    expect(page.locator(".transcript")).to_contain_text("the espresso machine I bought")
    expect(page.locator(".criteria")).to_contain_text("Cannot be undone")
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Amount").fill("180")
    page.get_by_role("button", name="Approve with your changes").click()
    page.get_by_role("button", name="Yes, approve $180.00").click()
    page.get_by_role("link", name="Follow the run").click()
    expect(page.locator("#run-status")).to_have_text("Completed")
    expect(page.locator(".said").last).to_contain_text("I have refunded $180.00")
    assert site.shell(REFUNDS).strip() == "['180.00']"

    page.goto("/?tool=send_email")
    page.get_by_role("link", name="Send email").first.click()
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason, which the agent reads").fill("Phone the customer instead.")
    page.get_by_role("button", name="Reject", exact=True).click()
    page.get_by_role("link", name="Follow the run").click()
    expect(page.locator("#run-status")).to_have_text("Completed")
    expect(page.locator(".timeline .is-action").last).to_contain_text("Open ticket")
    expect(page.locator(".timeline .is-action strong", has_text="Send email")).to_have_count(0)

    page.goto("/")
    page.get_by_role("link", name="Start a run").click()
    page.get_by_role("link", name="Start a run of support_desk").click()
    page.get_by_label("Message").fill("Please cancel ORD-5009.")
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_text("Waiting for a person:")).to_contain_text("Cancel order")
