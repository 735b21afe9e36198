import pytest
from playwright.sync_api import expect

from tests.support.work import label, refund


@pytest.fixture
def page(workbench, visit):
    return visit(workbench)


def settled(page, review=None):
    """Wait until this review is on the screen and its buttons can be pressed."""
    if review:
        page.wait_for_url(f"**{review['page']}*")
    expect(page.locator("[aria-disabled]")).to_have_count(0)


def status(workbench, review):
    return workbench.get(f"/reviews/{review['id']}").json()["status"]


def test_ten_reviews_are_cleared_with_the_keyboard_alone(workbench, page, waiting):
    approve, tab = ["a"], ["Tab"]
    plan = [
        (label("one"), "caller", approve, "labelled one"),
        (label("two"), "caller", ["r", *"No", "Control+Enter"], "refused: No"),
        (refund(240), "caller", ["a", "confirm", "y"], "refunded 240"),
        (label("x"), "caller", ["e", "Control+a", *"four", "Escape", "a"], "labelled four"),
        ({"args": {"choices": ["north", "south"]}}, "asker", ["2"], "south"),
        ({"args": {}}, "asker", ["a", *"east", "Control+Enter"], "east"),
        ({}, "quitter", ["a", *"done", "Control+Enter"], "done"),
        ({}, "writer", approve, "Dear customer, your parcel is late."),
        (refund(9), "caller", ["e", *tab * 2, "5", "Control+Enter"], "refunded 5"),
        (label("ten"), "caller", ["?", "Escape", "a"], "labelled ten"),
    ]
    reviews = [waiting(input, agent) for input, agent, _, _ in plan]
    page.goto("/")

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    for review, (_, _, keys, _) in zip(reviews, plan, strict=True):
        settled(page, review)
        for key in keys:
            if key == "confirm":
                expect(page.get_by_role("button", name="Yes, approve")).to_be_enabled()
                page.wait_for_load_state()
                settled(page)
            else:
                page.keyboard.press(key)

    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    results = [workbench.wait_for_run(r["run"], "completed")["state"]["result"] for r in reviews]
    assert results == [result for *_, result in plan]


def test_a_held_key_decides_one_review(workbench, page, waiting):
    first, second = waiting(label()), waiting(label())
    page.goto(first["page"])
    settled(page)

    page.keyboard.down("a")
    settled(page, second)
    for _ in range(5):
        page.keyboard.down("a")  # each is a repeat, until the key comes up
    page.keyboard.up("a")
    page.keyboard.press("u")

    expect(page.locator(".row")).to_have_count(1)
    assert status(workbench, second) == "open"


def test_no_other_review_takes_the_place_of_one_that_leaves_the_list(workbench, page, waiting):
    taken, other = waiting(label("taken")), waiting(label("other"))
    page.goto("/")
    page.keyboard.press("j")
    page.keyboard.press("x")

    workbench.decide(taken, user="finance1")
    expect(page.locator(".row")).to_have_count(1)
    settled(page)
    page.keyboard.press("a")

    expect(page.get_by_role("checkbox")).not_to_be_checked()
    page.reload()
    assert status(workbench, other) == "open"


def test_a_row_that_has_just_moved_under_the_pointer_cannot_be_approved(workbench, page, waiting):
    taken, other = waiting(label("taken")), waiting(label("other"))
    page.goto("/")
    page.evaluate("""document.addEventListener("htmx:afterSettle", () => {
        document.querySelector("[data-key=a]").click();
        document.body.dataset.clicked = "";
    })""")

    workbench.decide(taken, user="finance1")
    page.locator("body[data-clicked]").wait_for()

    page.reload()
    assert status(workbench, other) == "open"


def test_new_work_appears_by_itself_and_the_selection_stays(workbench, page, waiting):
    first = waiting(label("first"))
    page.goto("/")
    page.get_by_role("checkbox").check()

    second = waiting(label("second"))
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_role("button", name="Approve selected").click()

    expect(page.get_by_role("status")).to_contain_text("Approved: Label")
    assert [status(workbench, first), status(workbench, second)] == ["approved", "open"]


def test_the_list_holds_still_while_a_reason_is_typed_in_a_row(workbench, page, waiting):
    review = waiting(label())
    page.goto("/")
    page.keyboard.press("j")
    page.keyboard.press("r")
    page.keyboard.type("Wrong ")

    with page.expect_response(
        lambda reply: reply.status == 200 and "seen" in reply.request.headers
    ):
        waiting(label())
    page.keyboard.type("label")
    page.keyboard.press("Enter")

    assert (
        workbench.wait_for_run(review["run"], "completed")["state"]["result"]
        == "refused: Wrong label"
    )


@pytest.mark.parametrize("in_bulk", [False, True])
def test_ctrl_enter_sends_a_reason_from_the_queue(workbench, page, waiting, in_bulk):
    review = waiting(label())
    page.goto("/")
    if in_bulk:
        page.get_by_role("checkbox").check()
        page.get_by_role("button", name="Reject selected").click()
        page.wait_for_url(lambda url: "/decide/?verdict=reject&" in url)
    else:
        page.locator(".row summary.button").click()
    settled(page)

    page.get_by_label("Reason").fill("No")
    page.keyboard.press("Control+Enter")

    expect(page.get_by_role("status")).to_contain_text("Label")
    assert status(workbench, review) == "rejected"


def test_filters_apply_as_they_change_and_live_in_the_address(page, waiting):
    waiting(label("alpha")), waiting(refund())
    page.goto("/")

    page.keyboard.press("/")
    page.keyboard.type("alpha")
    expect(page.locator(".row")).to_have_count(1)
    page.reload()

    expect(page.get_by_label("Search")).to_have_value("alpha")
    expect(page.locator(".row")).to_have_count(1)


def test_times_are_in_the_viewers_zone(workbench, visit, waiting):
    page = visit(workbench, timezone_id="Asia/Tokyo", locale="en-GB")

    page.goto(waiting(label())["page"])

    assert page.locator("time").first.get_attribute("title").endswith("GMT+9")


def test_ticks_and_the_place_survive_a_decision_and_a_search(workbench, page, waiting):
    reviews = [waiting(label(text)) for text in ("alpha", "beta", "gamma")]
    page.goto("/")
    settled(page)

    for key in "jxja":
        page.keyboard.press(key)
    expect(page.locator(".row")).to_have_count(2)
    expect(page.locator(".row:focus-within")).to_contain_text("gamma")
    page.keyboard.press("/")
    page.keyboard.type("gamma")
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_label("Search").fill("")
    expect(page.locator(".row:has(:checked)")).to_contain_text("alpha")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(page.locator(".row:focus-within")).to_contain_text("gamma")
    page.keyboard.press("Shift+A")

    expect(page.locator(".row")).to_have_count(1)
    assert [status(workbench, review) for review in reviews] == ["approved", "approved", "open"]


def test_all_the_quick_ones_are_selected_and_rejected_by_key(page, waiting):
    waiting(label("one")), waiting(label("two")), waiting(refund())
    page.goto("/")

    page.keyboard.press("Shift+X")
    page.keyboard.press("Shift+R")

    expect(page.get_by_role("heading", level=1)).to_have_text("Reject 2 reviews")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_offline_notice_leaves_the_bulk_buttons_clear(page, waiting, width):
    waiting(label())
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/")
    page.get_by_role("checkbox").check()

    page.context.set_offline(True)
    expect(page.locator("#toast")).to_contain_text("cannot be reached")

    notice, buttons = (page.locator(name).bounding_box() for name in ("#toast", "#bulk"))
    assert notice["y"] + notice["height"] < buttons["y"]
