"""Nothing typed is lost."""

import pytest
from playwright.sync_api import expect

from tests.support.site import PASSWORD
from tests.support.work import SHIPMENT, call, label, refund

STORED = "JSON.stringify([{...sessionStorage}, {...localStorage}, document.cookie])"


@pytest.fixture
def page(workbench, visit):
    return visit(workbench)


@pytest.fixture
def typed(page, waiting):
    """A review on whose page an edit and a reason have been typed."""
    review = waiting(label())
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    field(page, "args.text").fill("calm")
    expect(page.locator("#preview ins")).to_have_text("calm")
    page.get_by_text("Reject…").click()
    field(page, "reason").fill("Too loud")
    return review


def field(page, name):
    return page.locator(f"[name='{name}']")


def expect_kept(page):
    expect(page.get_by_text("What you typed is back in the form.")).to_be_visible()
    expect(page.locator("#preview ins")).to_have_text("calm")
    for name, text in {"args.text": "calm", "reason": "Too loud"}.items():
        expect(field(page, name)).to_have_value(text)
        expect(field(page, name)).to_be_visible()


def log_in(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(lambda url: "/login/" not in url)


def hold_next_redraw(page, review):
    held = []
    page.route(f"**{review['page']}", lambda route: held.append(route), times=1)
    return held


def test_a_draft_survives_the_next_review_and_reloads(page, typed, waiting):
    other = waiting(refund())

    page.keyboard.press("Escape")
    page.keyboard.press("j")
    page.wait_for_url(f"**{other['page']}")
    expect(page.get_by_text("Nothing was decided on the review that you left.")).to_be_visible()
    expect(field(page, "reason")).to_have_value("")
    page.keyboard.press("k")

    expect_kept(page)
    page.reload()
    expect_kept(page)


def test_a_draft_can_be_discarded(page, typed):
    page.reload()
    expect_kept(page)

    page.get_by_role("button", name="Discard it").click()

    expect(field(page, "args.text")).to_have_value("urgent")
    assert "calm" not in page.evaluate(STORED)


def test_a_draft_goes_once_it_is_taken(page, typed):
    page.get_by_role("button", name="Reject", exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("Rejected")

    assert "Too loud" not in page.evaluate(STORED)


def test_without_a_network_the_page_stays_and_says_that_nothing_was_decided(page, typed):
    page.context.set_offline(True)
    page.get_by_role("button", name="Reject", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Nothing was decided. The server cannot be")

    page.context.set_offline(False)
    page.get_by_role("button", name="Reject", exact=True).click()

    expect(page.get_by_role("status")).to_contain_text("Rejected")


def test_a_draft_survives_a_decision_that_is_lost_on_its_way(page, typed):
    page.route(f"**{typed['page']}", lambda route: route.abort(), times=1)
    with page.expect_event("framenavigated"):
        page.get_by_role("button", name="Reject", exact=True).click()

    page.goto(typed["page"])

    expect_kept(page)


@pytest.mark.parametrize("name", ["reviewer", "finance1"])
def test_after_a_login_ends_a_draft_returns_only_to_its_writer(page, typed, name):
    page.context.clear_cookies(name="hitl_session")
    expect(page.locator("#toast")).to_contain_text("logged out")
    page.get_by_role("button", name="Reject", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Nothing was decided.")

    page.reload()
    log_in(page, name)

    if name == "reviewer":
        expect_kept(page)
    else:
        page.wait_for_load_state()
        expect(field(page, "reason")).to_have_value("")
        assert "Too loud" not in page.evaluate(STORED)


def test_a_draft_is_shown_though_a_colleague_has_decided(workbench, page, typed):
    workbench.decide(typed, user="finance1")

    page.reload()

    expect(page.get_by_text("What you had typed here was not applied.")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Too loud")


def test_added_items_return_and_an_outdated_edit_is_set_aside(workbench, page, waiting):
    review = waiting(call("ship", **SHIPMENT))
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    field(page, "args.tags.2").fill("wet")
    page.get_by_role("button", name="Add another").first.click()
    field(page, "args.tags.3").fill("cold")

    page.reload()
    expect(page.locator("#preview ins")).to_have_text(["wet", "cold"])
    page.evaluate("""() => {  // as if the list had changed since
        const [key] = Object.keys(sessionStorage).filter((name) => name.includes("draft"));
        const draft = JSON.parse(sessionStorage[key]);
        draft.values["was:args.tags"] = "of another list";
        sessionStorage[key] = JSON.stringify(draft);
    }""")
    page.reload()

    expect(page.locator("#set-aside textarea")).to_have_text(["wet", "cold"])
    expect(field(page, "args.tags.2")).to_have_value("")


def test_a_secret_is_never_stored_and_leaving_it_asks_first(page, waiting):
    page.goto(waiting(call("log_in", account="old", password="hunter2!"))["page"])
    page.get_by_text("Edit the arguments").click()
    field(page, "args.account").fill("new")
    field(page, "args.password").fill("swordfish")
    page.get_by_text("Reject…").click()
    field(page, "reason").fill("Use swordfish")
    assert "swordfish" not in page.evaluate(STORED)
    page.get_by_role("button", name="Write it as JSON").click()
    field(page, "args").press("End")
    field(page, "args").press("Space")
    assert "swordfish" not in page.evaluate(STORED)

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.reload()

    assert asked == ["beforeunload"]


def test_what_is_typed_during_a_redraw_stays_with_the_cursor(page, waiting):
    review = waiting(call("ship", **SHIPMENT))
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    held = hold_next_redraw(page, review)
    field(page, "args.tags.2").fill("wet")
    page.get_by_role("button", name="Add another").first.click()

    field(page, "args.address.city").fill("Yo")
    held[0].continue_()
    expect(field(page, "args.tags.3")).to_be_visible()
    page.keyboard.type("rk")

    expect(page.locator("#preview ins")).to_have_text(["wet", "York"])


def test_keys_meant_for_the_field_to_come_land_in_it(page, waiting):
    review = waiting(call("ship", **SHIPMENT))
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    held = hold_next_redraw(page, review)
    field(page, "args.tags.2").fill("wet")

    page.get_by_role("button", name="Add another").first.click()
    page.keyboard.type("a jar")
    held[0].continue_()

    expect(field(page, "args.tags.3")).to_have_value("a jar")


def test_text_whose_field_a_redraw_removes_is_set_aside(page, waiting):
    review = waiting(label())
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    held = hold_next_redraw(page, review)

    page.get_by_role("button", name="Write it as JSON").click()
    field(page, "args.text").fill("calm")
    held[0].continue_()

    expect(page.locator("#set-aside textarea")).to_have_value("calm")


def test_a_note_typed_while_claiming_stays(page, waiting):
    page.goto(waiting(label())["page"])
    held = []
    page.route("**/team/", lambda route: held.append(route), times=1)

    page.get_by_role("button", name="Claim").click()
    field(page, "note").fill("Mine now")
    held[0].continue_()

    expect(page.get_by_role("button", name="Release")).to_be_visible()
    expect(field(page, "note")).to_have_value("Mine now")


def test_the_other_forms_keep_their_drafts_too(workbench, page, waiting):
    run = workbench.start_run("chat", {"messages": [["user", "Hello"]]})
    workbench.wait_for_run(run, "completed")
    places = [(f"/runs/{run}/", name) for name in ("message", "comment")]
    places += [("/agents/chat/start/", "input.message")]

    for address, name in places:
        page.goto(address)
        field(page, name).fill("Half")
        page.reload()
        expect(field(page, name)).to_have_value("Half")

    waiting(label())
    page.goto("/")
    page.locator(".row summary.button").click()
    field(page, "reason").fill("Half")
    page.reload()
    expect(field(page, "reason")).to_have_value("Half")


@pytest.mark.parametrize("has_script", [True, False])
def test_back_after_confirming_shows_the_decided_review(workbench, visit, waiting, has_script):
    review, page = waiting(refund(240)), visit(workbench, java_script_enabled=has_script)
    page.goto(review["page"])
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Yes, approve").click()
    page.get_by_role("link", name="Follow the run").wait_for()

    page.go_back()

    expect(page.locator("#decisions")).to_contain_text("Approved by reviewer")


def test_back_to_a_page_that_refused_a_form_sends_nothing_again(page, waiting):
    page.goto(waiting(label())["page"])
    page.get_by_text("Reject…").click()
    page.get_by_role("button", name="Reject", exact=True).click()
    expect(page.get_by_text("Say why.")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("link", name="Follow the run").wait_for()

    page.go_back()

    expect(page.locator("#decisions")).to_contain_text("Approved by reviewer")
    expect(page.get_by_text("not recorded")).to_have_count(0)
