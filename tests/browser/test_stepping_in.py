import pytest
from playwright.sync_api import expect

from tests.support.work import SHIPMENT, call, label, refund


@pytest.fixture
def page(workbench, visit):
    return visit(workbench)


@pytest.fixture
def outcome(workbench):
    return lambda review: workbench.wait_for_run(review["run"], "completed")["state"]


def test_an_action_is_approved_without_javascript(workbench, visit, waiting, outcome):
    review, page = waiting(refund(240)), visit(workbench, java_script_enabled=False)

    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    page.locator("#edit").get_by_label("Amount").fill("99")
    page.locator("#edit").get_by_label("Amount").press(
        "Enter"
    )  # shows the preview, and approves nothing
    expect(page.locator("#preview ins")).to_have_text("99")
    page.get_by_role("button", name="Approve with your changes").click()
    page.get_by_role("button", name="Yes, approve $99.00").click()

    assert outcome(review)["result"] == "refunded 99"


def test_a_question_is_answered_with_a_button(page, waiting, outcome):
    review = waiting({"args": {"choices": ["north", "south"]}}, "asker")

    page.goto(review["page"])
    page.get_by_role("button", name="South").click()

    assert outcome(review)["result"] == "south"


def test_a_question_is_answered_in_a_form(page, waiting, outcome):
    fields = {"bay": {"type": "integer"}, "cooled": {"type": "boolean"}}
    review = waiting({"args": {"schema": {"type": "object", "properties": fields}}}, "asker")

    page.goto(review["page"])
    page.get_by_role("textbox", name="Bay").fill("4")
    page.get_by_role("combobox", name="Cooled").select_option("Yes")
    page.get_by_role("button", name="Send the answer").click()

    assert outcome(review)["result"] == {"bay": 4, "cooled": True}


def test_a_draft_is_edited_or_sent_back(page, waiting, outcome):
    edited, sent_back = waiting({}, "writer"), waiting({}, "writer")

    page.goto(edited["page"])
    page.get_by_text("Edit the draft").click()
    page.locator("#edit").get_by_label("Text").fill("Dear customer, your parcel is coming.")
    expect(page.locator("#preview del")).to_have_text("late.")
    page.get_by_role("button", name="Accept with your changes").click()
    page.wait_for_url(f"**{sent_back['page']}")
    page.get_by_text("Send back…").click()
    page.get_by_label("Feedback").fill("Say sorry.")
    page.get_by_role("button", name="Send back", exact=True).click()

    assert outcome(edited)["result"] == "Dear customer, your parcel is coming."
    assert outcome(sent_back)["result"] == "sent back: Say sorry."


def test_a_person_takes_over_and_then_rates_the_run(page, waiting, outcome):
    review = waiting({}, "quitter")

    page.goto(review["page"])
    page.get_by_label("How you resolved it").fill("I rang them.")
    page.get_by_role("button", name="Resolve").click()
    page.get_by_role("link", name="Follow the run").click()
    page.get_by_label("Good").check()
    page.get_by_label("Comment").fill("It knew when to stop.")
    page.get_by_role("button", name="Save the rating").click()

    expect(page.get_by_text("Rated 4 of 5 by reviewer")).to_be_visible()
    assert outcome(review)["result"] == "I rang them."


def test_arguments_are_edited_with_a_live_preview_and_live_errors(page, waiting, outcome):
    review = waiting(call("ship", **SHIPMENT))
    page.goto(review["page"])
    page.get_by_text("Edit the arguments").click()
    form = page.locator("#edit")

    form.get_by_label("Parcels").fill("many")
    expect(page.locator("[id='error:args.parcels']")).to_contain_text("Write a number")
    form.get_by_label("Parcels").fill("3")
    expect(page.locator("[id='error:args.parcels']")).to_be_empty()
    form.get_by_label("Tags 3").fill("wet")
    form.get_by_role("button", name="Add another").first.click()
    form.get_by_label("Tags 4").fill("cold")
    expect(page.locator("#preview ins")).to_have_text(["3", "wet", "cold"])
    page.get_by_role("button", name="Approve with your changes").click()

    parcels, *_, note, tags, _, _ = outcome(review)["result"]
    assert (parcels, note, tags) == (3, SHIPMENT["note"], ["fragile", "heavy", "wet", "cold"])


def test_a_reducer_key_is_replaced_by_the_edit_not_added_to(page, waiting, outcome):
    review = waiting({}, "noter")

    page.goto(review["page"])
    page.get_by_text("Edit the state").click()
    page.get_by_label("Notes 2", exact=True).fill("edited")
    expect(page.locator("#preview .change")).to_contain_text("notes[1]")
    page.get_by_role("button", name="Continue with your changes").click()

    assert outcome(review)["notes"] == ["a", "edited", "z"]


def test_a_note_is_added_without_disturbing_an_edit(page, waiting):
    page.goto(waiting(label())["page"])
    page.get_by_text("Edit the arguments").click()
    page.locator("#edit").get_by_label("Text").fill("half typed")

    page.get_by_label("Note for colleagues").fill("Checking with the customer.")
    page.get_by_role("button", name="Add the note").click()

    expect(page.locator("#team .items")).to_contain_text("Checking with the customer.")
    expect(page.locator("#edit").get_by_label("Text")).to_have_value("half typed")


def test_a_note_that_was_not_added_survives_deciding(page, waiting):
    page.goto(waiting(refund())["page"])
    page.get_by_label("Note for colleagues").fill("Half a thought")

    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Yes, approve").wait_for()

    expect(page.get_by_label("Note for colleagues")).to_have_value("Half a thought")


def test_when_two_reviewers_collide_the_second_keeps_their_words(workbench, visit, page, waiting):
    review, rival = waiting(label()), visit(workbench, "finance1")
    page.goto(review["page"])
    page.get_by_text("Reject…").click()
    page.get_by_label("Reason, which the agent reads").fill("A careful explanation")

    rival.goto(review["page"])
    rival.get_by_role("button", name="Approve").click()
    expect(page.locator(".floating")).to_contain_text("finance1 has already approved this.")
    page.get_by_role("button", name="Reject", exact=True).click()

    expect(page.get_by_text("Your decision was not recorded.")).to_contain_text("finance1")
    expect(page.get_by_label("Reason")).to_have_value("A careful explanation")


def test_an_edit_voids_the_first_of_two_approvals(workbench, visit, waiting, outcome):
    review = waiting(refund(2000))
    first, second = visit(workbench, "finance1"), visit(workbench, "finance2")

    def approve(page, amount):
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("button", name=f"Yes, approve {amount}").click()
        page.get_by_role("link", name="Follow the run").wait_for()

    first.goto(review["page"])
    approve(first, "$2,000.00")
    second.goto(review["page"])
    second.get_by_text("Edit the arguments").click()
    second.locator("#edit").get_by_label("Amount").fill("1500")
    expect(second.locator("#preview")).to_contain_text("The approval by finance1 no longer counts.")
    approve(second, "$1,500.00")
    first.goto(review["page"])
    expect(first.locator(".facts")).to_contain_text("1 of 2 approvals")
    approve(first, "$1,500.00")

    assert outcome(review)["result"] == "refunded 1500"
