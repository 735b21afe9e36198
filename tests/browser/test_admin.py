import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_violations
from tests.support.site import Site
from tests.system.conftest import PROJECT

POLICY = """
tools:
  pay: {reversibility: reversible, impact: internal}
rules:
  - {name: large, when: cost > 1000, then: full, approvals: 2, group: legal}
"""

# Django's own search box misses one of axe's further best practices.
WCAG = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), HITL_AGENTS=PROJECT) as site:
        (site.folder / "policy.yaml").write_text(POLICY)
        site.start().hitl("policy", "import", "policy.yaml")
        yield site


def pay_fifty_cents(site, **more):
    """Its score is 0.35."""
    run = site.start_run("payer", {"ledger": str(site.folder / "ledger"), "amount": 0.5}, **more)
    return site.wait_for_run(run, "waiting", "completed")


def test_an_admin_changes_a_threshold_sees_it_take_effect_and_rolls_back(site, visit):
    page = visit(site, "admin")
    assert pay_fifty_cents(site)["status"] == "waiting"

    page.goto("/admin/")
    page.get_by_role("link", name="Thresholds and limits").click()
    page.get_by_label("Run alone below", exact=True).fill("0.4")
    page.get_by_role("button", name="Save to the draft").click()
    expect(page.get_by_role("row", name="Run alone below 0.3 0.4 admin")).to_be_visible()
    assert pay_fifty_cents(site)["status"] == "waiting"

    page.get_by_label("Why this change").fill("Small payments are fine")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Published version 3")).to_be_visible()
    assert pay_fifty_cents(site)["state"]["result"] == "paid 0.5"

    page.get_by_role("link", name="Roll back to version 2").click()
    expect(page.get_by_role("heading", name="What rolling back would change")).to_be_visible()
    page.get_by_role("button", name="Roll back to version 2").click()
    expect(page.get_by_text("Rolled back to version 2, as version 4")).to_be_visible()
    assert site.wait_for_review(pay_fifty_cents(site)["id"])["tier"] == "quick"


def test_the_admin_pages_have_no_serious_accessibility_violation(site, visit):
    page, found = visit(site, "admin"), []
    site.decide(site.wait_for_review(pay_fifty_cents(site, on_behalf_of="ana")["id"]))

    def check():
        found.extend(serious_violations(page, only=WCAG))

    page.goto("/admin/policy/rules/edit/?name=large")
    page.get_by_text("Advanced: write it as an expression").click()
    for condition in ("cost >", "cost > 500"):
        page.get_by_label("The condition, in CEL").fill(condition)
        page.get_by_role("button", name="Save to the draft").click()
        expect(
            page.get_by_text("Not saved yet" if condition == "cost >" else "Saved to")
        ).to_be_visible()
        check()
    page.goto("/admin/policy/try/?tool=payer.pay")
    page.get_by_role("button", name="Try it").click()
    expect(page.get_by_role("heading", name="Under the draft")).to_be_visible()
    check()

    page.goto("/admin/")
    page.get_by_role("button", name="Stop all agents").click()
    expect(page.get_by_text("The kill switch is on for all agents")).to_be_visible()
    check()
    for path in page.locator(".card a").evaluate_all("links => links.map(link => link.href)"):
        page.goto(path)
        check()
        if (rows := page.locator("main tbody th a")).count():
            page.goto(rows.first.evaluate("link => link.href"))
            check()
    page.get_by_role("button", name="Switch off").click()

    expect(page.get_by_role("button", name="Stop all agents")).to_be_visible()
    assert not found, "\n".join(map(str, found))
