"""An edit is typed, and what it was typed over changes before it is sent."""

import json

import pytest

from approvals.models import Action, Decision, Review
from tests.support.desk import user
from tests.support.pages import open_page
from tests.support.work import SHIPMENT, call, label

TWO_APPROVERS = "rules: [{name: two, when: 'true', then: full, approvals: 2}]"


@pytest.fixture
def review(desk, waiting):
    desk.publish(TWO_APPROVERS)
    return waiting(call("ship", **SHIPMENT))


@pytest.fixture
def colleague_edits(desk, review):
    return lambda **args: desk.decide(review, by=user("early"), args=SHIPMENT | args)


def set_aside(page):
    fields = page.html.select("textarea[readonly]")
    return {field.parent.contents[0].strip(): field.get_text().strip() for field in fields}


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ({"args.tags.0": "glass"}, {"Tags 1": "glass"}),
        ({"args.tags.0": ""}, {"Tags 1": "(emptied)"}),
        ({"args.tags.2": "wet"}, {"Tags 3": "wet"}),
        ({"remove:args.tags.0": "on"}, {"Tags 1": "(removed)"}),
    ],
)
def test_a_list_edit_does_not_land_on_another_item(review, colleague_edits, typed, shown):
    stale = open_page(review)
    colleague_edits(tags=["cold", "fragile", "heavy"])

    page = stale.press("Approve", typed | {"args.parcels": "9"})
    page.press("Approve")

    assert Action.objects.get().args == SHIPMENT | {
        "tags": ["cold", "fragile", "heavy"],
        "parcels": 9,
    }
    assert (page.status, set_aside(page)) == (409, shown)


def test_a_list_that_the_colleague_left_alone_keeps_its_edit(review, colleague_edits):
    stale = open_page(review)
    colleague_edits(parcels=9)

    page = stale.press("Approve", {"remove:args.tags.0": "on"})
    page.press("Approve")

    assert Action.objects.get().args == SHIPMENT | {"tags": ["heavy"], "parcels": 9}
    assert "What you typed" not in page.text


def test_a_json_edit_does_not_undo_a_colleagues(review, colleague_edits):
    stale, typed = open_page(review).press("Write it as JSON"), json.dumps(SHIPMENT | {"note": ""})
    colleague_edits(parcels=9)

    page = stale.press("Approve", {"args": typed})

    assert json.loads(page.field("args")) == SHIPMENT | {"parcels": 9}
    assert set_aside(page) == {"Arguments": typed}


def test_an_edit_of_long_text_does_not_undo_a_colleagues(review, colleague_edits):
    stale = open_page(review)
    colleague_edits(note="Knock.\nThen wait.")

    page = stale.press("Approve", {"args.note": "Ring twice.\nThen go."})

    assert page.field("args.note") == "Knock.\r\nThen wait."
    assert set_aside(page) == {"Note": "Ring twice.\nThen go."}


def test_text_whose_field_is_gone_stays_through_later_redraws(review, colleague_edits):
    stale = open_page(review)
    colleague_edits(extra={"door": 4})

    page = stale.press("Approve", {"args.extra.gate.0": "7"}).press("Add another")

    assert set_aside(page) == {"Extra · Gate 1": "7"}


def test_nothing_is_approved_without_an_edit_that_was_set_aside(waiting):
    page = open_page(waiting({}, "noter"))

    page = page.press("Continue", {"state.notes.0": "x", "was:state.notes": "of another list"})

    assert (page.status, set_aside(page)) == (409, {"State · Notes 1": "x"})
    assert not Decision.objects.exists()


def test_a_state_edit_is_shown_once_the_state_has_become_fixed(waiting):
    stale = open_page(waiting(label() | {"bulk": "old"}))
    Review.objects.update(in_subgraph=True)

    page = stale.press("Approve", {"state.bulk": "new", "args.text": "calm"})

    assert set_aside(page) == {"State · Bulk": "new"}
    assert "whose state cannot be edited" in page.text
    assert page.text_of("#approve-label") == "Approve with your changes"
    assert not Decision.objects.exists()
