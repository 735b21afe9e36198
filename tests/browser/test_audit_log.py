from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.browser import faults_when_unfolded
from tests.support.work import refund

LISTS = ["user", "apitoken", "killswitch", "action", "decision", "auditevent", "policyversion"]
CELLS_OFF_SCREEN = """[...document.querySelectorAll('#result_list tbody tr > *')]
    .filter(cell => !cell.checkVisibility() || cell.getBoundingClientRect().right >
        Math.min(innerWidth, cell.closest('.results').getBoundingClientRect().right + 1))
    .map(cell => cell.className)"""


# At any moment, one of these is on another day than UTC.
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_link_to_a_day_shows_the_viewers_day(workbench, waiting, visit, zone):
    first_day = datetime.now(ZoneInfo(zone)).date()
    review = waiting(refund())
    last_day = datetime.now(ZoneInfo(zone)).date()  # the same, unless midnight has just passed
    page = visit(workbench, timezone_id=zone)

    page.goto(f"/audit/?q={review['id']}&from={first_day}&to={last_day}")

    expect(page.get_by_text(f"Days are those of the time zone {zone}.")).to_be_visible()
    expect(page.get_by_text("A review opened for Refund for $240.00")).to_be_visible()
    assert faults_when_unfolded(page) == []


def test_admins_lists_show_every_column_on_a_phone_and_a_laptop(workbench, waiting, visit):
    workbench.decide(waiting(refund()))
    page = visit(workbench, "admin", viewport={"width": 390, "height": 800})
    page.get_by_role("button", name="Stop all agents").click()
    page.get_by_role("button", name="Switch off").click()
    expect(page.get_by_text("is off")).to_be_visible()

    for name in LISTS:
        page.goto(f"/admin/approvals/{name}/")

        expect(page.locator("#result_list tbody tr").first).to_be_visible()
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CELLS_OFF_SCREEN) == [], (name, width)
