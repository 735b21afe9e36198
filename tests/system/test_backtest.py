"""Real workers train the model and replay a draft, on the demo's simulated history."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_violations
from tests.support.waiting import wait_for


@pytest.mark.long("embedded")
def test_workers_train_a_model_and_backtest_a_draft(site, visit):
    page = visit(site.start("--demo"), "finance1")

    def has_a_model():
        page.goto("/learned-risk/")
        return page.locator("svg.trade-off").count()

    wait_for(has_a_model, "the first model")
    assert serious_violations(page) == []

    page = visit(site, "admin")
    page.goto("/admin/policy/settings/")
    page.locator('[name="thresholds.full_above"]').fill("0.5")
    page.get_by_role("button", name="Save").first.click()
    page.goto("/admin/policy/draft/")
    page.get_by_label("Why this change").fill("Typed while it ran")

    expect(page.locator("#backtest")).to_contain_text("Money that passes", timeout=90_000)
    expect(page.get_by_label("Why this change")).to_have_value("Typed while it ran")
    assert serious_violations(page) == []
