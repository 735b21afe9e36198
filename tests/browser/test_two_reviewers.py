import pytest
from playwright.sync_api import expect

from tests.support.work import label, refund


@pytest.fixture
def first(workbench, visit):
    return visit(workbench, "finance1")


@pytest.fixture
def second(workbench, visit):
    return visit(workbench, "finance2")


def add_note(page, text):
    page.get_by_label("Note for colleagues").fill(text)
    page.get_by_role("button", name="Add the note").click()
    expect(page.locator("#team .items")).to_contain_text(text)


def status(workbench, review):
    return workbench.get(f"/reviews/{review['id']}").json()["status"]


def test_each_thing_a_colleague_does_appears_and_typing_goes_on(first, second, waiting):
    review = waiting(refund(2000))
    for page in (first, second):
        page.goto(review["page"])
        page.get_by_text("Reassign, escalate or extend").click()
    second.get_by_label("More time").select_option("1 week")
    second.get_by_label("Note for colleagues").fill("Half a note")
    second.get_by_text("Reject…").click()

    def appears(place, text):
        second.keyboard.type("x")
        expect(second.locator(place)).to_contain_text(text)

    first.get_by_role("button", name="Claim").click()
    appears("#colleagues", "finance1 has claimed this")
    add_note(first, "Do NOT send")
    appears("#colleagues", "Do NOT send")
    first.get_by_role("button", name="Reassign").click()
    appears("#facts", "Claimed by you")
    first.get_by_role("button", name="Escalate").click()
    appears("#facts", "Escalated to finance")
    first.get_by_label("More time").select_option("3 days")
    first.get_by_role("button", name="Extend").click()
    appears("#facts", "3 days left")
    first.get_by_role("button", name="Approve").click()
    first.get_by_role("button", name="Yes, approve").click()
    appears("#decisions", "Approved by finance1")
    first.goto(review["page"])
    first.get_by_role("button", name="Withdraw my approval").click()
    appears("#decisions", "Withdrawn approval given by finance1")

    expect(second.get_by_label("Reason, which")).to_have_value("x" * 7)
    expect(second.get_by_label("Note for colleagues")).to_have_value("Half a note")
    expect(second.get_by_label("More time")).to_be_visible()
    expect(second.get_by_label("More time")).to_have_value("1 week")


def test_a_note_that_has_been_on_the_screen_is_not_asked_about(workbench, first, second, waiting):
    review = waiting(label())
    first.goto(review["page"]), second.goto(review["page"])

    add_note(first, "Fine by me")
    expect(second.locator("#decision [name=noticed]")).not_to_have_value("0-0")
    second.get_by_role("button", name="Approve").click()

    expect(second.get_by_role("status")).to_contain_text("Approved: Label")


@pytest.mark.parametrize("has_script", [True, False])
def test_a_note_that_never_arrived_stops_the_first_press(
    workbench, visit, first, waiting, has_script
):
    review, second = waiting(label()), visit(workbench, java_script_enabled=has_script)
    second.route("**/news/**", lambda route: route.fulfill(status=204))
    first.goto(review["page"]), second.goto(review["page"])
    add_note(first, "Do NOT send")

    second.get_by_role("button", name="Approve").click()

    expect(second.locator("#colleagues")).to_contain_text("Nothing was decided.")
    expect(second.locator("#colleagues")).to_contain_text("Do NOT send")
    assert status(workbench, review) == "open"
    second.wait_for_load_state()  # its script holds the button for a moment, once it has loaded
    second.get_by_role("button", name="Approve").click()
    expect(second.get_by_role("status")).to_contain_text("Approved: Label")


def test_a_note_on_a_row_that_was_ticked_before_is_asked_about(workbench, first, second, waiting):
    review = waiting(label())
    first.goto(review["page"]), second.goto("/")
    second.get_by_role("checkbox").check()

    add_note(first, "Do not buy")
    expect(second.locator(".row")).to_contain_text("Do not buy")
    second.get_by_role("button", name="Approve selected").click()

    expect(second.get_by_text("It was not decided.")).to_be_visible()
    assert status(workbench, review) == "open"


def test_the_heading_follows_an_edit_that_a_redraw_meets(workbench, second, waiting):
    review = waiting(refund(2000))
    second.route("**/news/**", lambda route: route.fulfill(status=204))
    second.goto(review["page"] + "#edit")
    workbench.decide(review, user="finance1", args=refund(1500)["args"])

    second.locator("[name='args.order_id']").press("Enter")

    expect(second.get_by_role("heading", level=1)).to_contain_text("$1,500.00")
    expect(second.locator("#risk")).to_contain_text("$1,500.00")


def test_an_edit_that_appears_by_itself_is_not_approved_by_the_next_press(
    workbench, second, waiting
):
    review = waiting(refund(2000))
    second.goto(review["page"])

    workbench.decide(review, user="finance1", args=refund(1500)["args"])
    expect(second.get_by_role("heading", level=1)).to_contain_text("$1,500.00")
    second.get_by_role("button", name="Approve").click()

    expect(second.get_by_text("Your decision was not recorded.")).to_contain_text("has edited")
