"""An admin writes a policy from choices, and a reviewer uses what it allows."""

from playwright.sync_api import expect

from tests.support.browser import serious_violations
from tests.support.work import refund


def run_refund(site, amount):
    return site.wait_for_run(site.start_run("caller", refund(amount)), "waiting", "completed")


def publish(page):
    page.get_by_role("button", name="Save to the draft").click()
    expect(page.get_by_text("Saved to the draft")).to_be_visible()
    page.goto("/admin/policy/draft/")
    page.get_by_role("button", name="Publish as version").click()
    expect(page.get_by_text("Published version")).to_be_visible()


def test_an_admin_builds_a_capped_rule_without_typing_an_expression(workbench, visit):
    run_refund(workbench, 40), run_refund(workbench, 400)
    page = visit(workbench, "admin")
    page.goto("/admin/policy/rules/edit/")

    page.get_by_label("Name", exact=True).fill("small refunds")
    page.get_by_label("Tool", exact=True).select_option(label="refund")
    test = page.get_by_role("group", name="Test 1")
    test.get_by_label("What to test").select_option(label="Amount")
    test.get_by_label("Comparison").select_option(label="is at most")
    test.get_by_label("Value").fill("$100")
    page.get_by_label("Exempt it, so that it runs alone").check()
    page.get_by_label("For each").select_option(label="Customer id")
    page.get_by_label("At most", exact=True).fill("150")
    page.get_by_label("Within").fill("1 month")

    reading = page.locator("#reading")
    expect(reading).to_contain_text(
        "When any agent calls refund, and amount is at most 100: let it run alone, "
        "up to $150.00 for each customer within 30 days."
    )
    expect(reading).to_contain_text("It matches 1 of the last 2 calls")
    expect(page.locator("[name=when]")).to_have_value('tool == "refund" && args.amount <= 100')
    page.screenshot(path="/tmp/s/rule.png", full_page=True)  # SHOT
    page.set_viewport_size({"width": 390, "height": 800}); page.screenshot(path="/tmp/s/rule-p.png", full_page=True)  # SHOT
    publish(page)
    statuses = [run_refund(workbench, amount)["status"] for amount in (101, 100, 51, 50)]
    assert statuses == ["waiting", "completed", "waiting", "completed"]


def test_a_reviewer_approves_and_is_not_asked_again_until_that_is_revoked(workbench, visit):
    admin, page = visit(workbench, "admin"), visit(workbench, "reviewer")
    admin.goto("/admin/policy/tools/edit/?name=label")
    admin.get_by_label("For at most").fill("8 hours")
    admin.get_by_label("Up to").fill("20")
    admin.screenshot(path="/tmp/s/tool.png", full_page=True)  # SHOT
    publish(admin)

    def label():
        run = workbench.start_run("caller", {"tool": "label", "args": {"text": "a", "price": 2}})
        return workbench.wait_for_run(run, "waiting", "completed")

    page.goto(f"/reviews/{workbench.wait_for_review(label()['id'])['id']}/")
    page.get_by_text("Approve, and don't ask again").click()
    page.get_by_label("How long").select_option(label="For 1 hour")
    page.get_by_label("How much").fill("10")
    assert not serious_violations(page)
    page.screenshot(path="/tmp/s/grant.png", full_page=True)  # SHOT
    page.set_viewport_size({"width": 390, "height": 800}); page.screenshot(path="/tmp/s/grant-p.png", full_page=True)  # SHOT
    page.get_by_role("button", name="Approve this and later calls").click()
    expect(page.get_by_text("Approved, with later calls like it")).to_be_visible()
    assert label()["status"] == "completed"

    page.goto("/")
    page.get_by_role("link", name="Grants").click()
    expect(page.get_by_text("1 call let through, for $2.00 of $10.00")).to_be_visible()
    assert not serious_violations(page)
    page.screenshot(path="/tmp/s/grants-p.png", full_page=True)  # SHOT
    page.set_viewport_size({"width": 1280, "height": 500}); page.screenshot(path="/tmp/s/grants.png", full_page=True)  # SHOT
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Revoked by reviewer")).to_be_visible()
    assert label()["status"] == "waiting"
