"""Part of a review's page is drawn again while someone works on it."""

import pytest
from playwright.sync_api import expect

from tests.support.work import SHIPMENT, call, label, refund

# Says whether a press would have sent the form, and sends nothing.
_PRESS_AFTER_SWAP = """clicks => document.addEventListener("htmx:afterSettle", () => {
    let outcome = "ignored";
    addEventListener("submit", (event) => {
        if (!event.defaultPrevented) outcome = "sent";
        event.preventDefault();
    });
    const press = new MouseEvent("click", { detail: clicks, bubbles: true, cancelable: true });
    document.getElementById("approve").dispatchEvent(press);
    document.body.dataset.press = outcome;
}, { once: true })"""
POINTER, KEY = 1, 0


@pytest.fixture
def page(workbench, visit):
    return visit(workbench)


@pytest.fixture
def editing(page, waiting):
    def start(input):
        review = waiting(input)
        page.goto(review["page"])
        page.get_by_text("Edit the arguments").click()
        expect(page.locator("[aria-disabled]")).to_have_count(0)
        return review

    return start


def field(page, name):
    return page.locator(f"[name='{name}']")


def test_the_cursor_lands_in_the_field_that_a_button_opens(page, editing):
    editing(call("ship", **SHIPMENT) | {"bulk": "x" * 30_000})

    field(page, "args.tags.2").fill("wet")
    page.get_by_role("button", name="Add another").first.click()
    expect(field(page, "args.tags.3")).to_be_focused()

    page.get_by_role("button", name="Write it as JSON").click()
    expect(field(page, "args")).to_be_focused()

    page.get_by_text("Edit the state").click()
    page.get_by_role("button", name="Edit Bulk").click()
    expect(field(page, "state.bulk")).to_be_focused()


@pytest.mark.parametrize("name", ["args.parcels", "remove:args.tags.0"])
def test_enter_leaves_the_cursor_where_it_was(page, editing, name):
    editing(call("ship", **SHIPMENT))
    drawn = field(page, name).element_handle()

    field(page, name).press("Enter")
    drawn.wait_for_element_state("hidden")

    expect(field(page, name)).to_be_focused()


def test_a_key_typed_before_the_new_field_arrives_is_no_shortcut(page, editing):
    review = editing(call("ship", **SHIPMENT))
    page.route(f"**{review['page']}", lambda route: None)  # the reply never comes

    page.get_by_role("button", name="Add another").first.click()
    page.keyboard.press("r")

    expect(page.locator("#reject")).not_to_have_attribute("open", "")


def test_the_cursor_stays_in_a_field_when_its_own_is_gone(workbench, page, editing):
    review = editing(label())
    field(page, "args.text").fill("calm")
    workbench.decide(review, user="finance1")

    field(page, "args.price").press("Enter")

    expect(page.locator("textarea[readonly]")).to_be_focused()


def test_the_focus_stays_in_the_team_panel(page, editing):
    editing(label())

    page.get_by_role("button", name="Claim").click()

    expect(page.get_by_role("button", name="Release")).to_be_focused()


@pytest.mark.parametrize(("press", "outcome"), [(POINTER, "ignored"), (KEY, "sent")])
def test_a_button_that_the_preview_has_moved_ignores_the_pointer(page, editing, press, outcome):
    editing(label())
    page.evaluate(_PRESS_AFTER_SWAP, press)

    field(page, "args.text").fill("calm")

    expect(page.locator("body")).to_have_attribute("data-press", outcome)


@pytest.mark.parametrize("press", [POINTER, KEY])
def test_a_button_that_was_drawn_again_ignores_any_press(page, editing, press):
    editing(label())
    page.evaluate(_PRESS_AFTER_SWAP, press)

    field(page, "args.price").press("Enter")

    expect(page.locator("body")).to_have_attribute("data-press", "ignored")


def test_seeing_a_colleagues_edit_keeps_what_was_typed(workbench, visit, waiting):
    review, page = waiting(refund(2000)), visit(workbench, "finance2")
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    field(page, "args.order_id").fill("O-9")

    workbench.decide(review, user="finance1", args=refund(1500)["args"])
    page.get_by_text("See it as it is now").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("$1,500.00")
    expect(field(page, "args.order_id")).to_have_value("O-9")


def test_someone_without_a_form_can_see_the_news_too(workbench, page, waiting):
    review = waiting(refund(2000))
    page.goto(review["page"])

    workbench.decide(review, user="finance1", args=refund(1500)["args"])
    page.get_by_text("See it as it is now").click()

    expect(page.get_by_role("heading", level=1)).to_contain_text("$1,500.00")
