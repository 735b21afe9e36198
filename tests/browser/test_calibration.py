import re

from playwright.sync_api import expect

from tests.support.browser import faults_when_unfolded
from tests.support.site import Site

POLICY = "tools: {look_up_order: {spot_check_rate: 1}}"


def test_a_lead_goes_from_the_figures_to_a_draft_on_accessible_pages(tmp_path, visit):
    with Site(tmp_path, HITL_EXAMPLES="1") as site:
        site.start("--demo")
        page, found = visit(site, "admin"), []

        def check():
            found.extend(faults_when_unfolded(page))

        page.get_by_role("link", name="Calibration").click()
        expect(page.get_by_text("Simulated history.")).to_be_visible()
        check()
        page.get_by_label("Tool", exact=True).select_option("cancel_order")
        expect(page.locator(".verdicts tbody tr")).to_have_count(1)
        page.get_by_role("button", name="Draft an exemption").click()
        expect(page.get_by_text("cancel_order runs alone for support_desk")).to_be_visible()

        page.goto("/calibration/?tool=cancel_order")
        clean = page.get_by_role("link", name=re.compile(r"\d+ clean"))
        total = clean.inner_text().split()[0]
        clean.click()
        expect(page.get_by_text(f"{total} closed")).to_be_visible()
        page.get_by_label("Tool", exact=True).select_option("close_account")
        page.wait_for_url(lambda url: "close_account" in url and "outcome=clean" in url)

        (site.folder / "policy.yaml").write_text(POLICY)
        site.hitl("policy", "import", "policy.yaml")
        site.start_run("support_desk", {"messages": [["user", "Where is ORD-5015?"]]})
        page.goto("/spot-checks/?tool=look_up_order")
        row = page.get_by_role("link", name="Look up order").first
        row.wait_for()
        check()
        row.click()
        check()
        page.get_by_label("What was wrong").fill("It looked up the wrong order.")
        page.get_by_role("button", name="It was wrong", exact=True).click()
        expect(page.get_by_text("Give every call of look_up_order").first).to_be_visible()
        check()
        for address in ("/incidents/", "/incidents/new/"):
            page.goto(address)
            check()

        assert found == []
