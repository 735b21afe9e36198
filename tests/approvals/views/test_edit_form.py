import json
from decimal import Decimal

import pytest
from pydantic import TypeAdapter

from approvals.models import Action
from approvals.views.forms.controls import from_text
from approvals.views.forms.schema_form import SchemaForm
from tests.support.pages import open_page
from tests.support.work import SHIPMENT, call, label


@pytest.fixture
def page(waiting):
    return open_page(waiting(call("ship", **SHIPMENT)))


def approved_args():
    return Action.objects.get(status="approved").args


def test_each_type_gets_a_fitting_control(page):
    def control(name):
        found = page.html.find(id=f"args.{name}")
        return found.get("type") or found.get("inputmode") or found.name

    names = ["parcels", "speed", "insured", "on", "note", "tags.1", "address.city", "extra.gate.0"]
    expected = ["decimal", "select", "select", "date", "textarea", "input", "input", "decimal"]
    assert list(map(control, names)) == expected


def test_a_form_sent_back_untouched_is_no_edit(page):
    page.press("Approve")

    assert approved_args() == SHIPMENT


def test_every_kind_of_field_can_be_edited_at_once(page):
    typed = {
        "args.parcels": " 1,200 ",
        "args.speed": '"fast"',
        "args.insured": "true",
        "args.on": "2027-02-01",
        "remove:args.tags.0": "on",
        "args.tags.2": " wet ",
        "args.address.floor": "3",
    }

    page.press("Approve", typed)

    assert approved_args() == SHIPMENT | {
        "parcels": 1200,
        "speed": "fast",
        "insured": True,
        "on": "2027-02-01",
        "tags": ["heavy", "wet"],
        "address": {"city": "Leeds", "floor": 3},
    }


def test_a_list_grows_by_as_many_items_as_are_added(page):
    page = page.press("Add another", {"args.tags.2": "wet"})

    page.press("Approve", {"args.tags.3": "cold"})

    assert approved_args()["tags"] == ["fragile", "heavy", "wet", "cold"]


def test_an_error_inside_a_nested_object_is_beside_its_field(page):
    page = page.press("Approve", {"args.address.floor": "2.5", "args.parcels": "3"})

    assert page.error("args.address.floor") == "Must be a whole number."
    assert page.field("args.parcels") == "3"


def test_switching_to_json_keeps_what_was_typed_and_broken_json_too(page):
    page = page.press("Write it as JSON", {"args.parcels": "5"})
    assert json.loads(page.field("args")) == SHIPMENT | {"parcels": 5}

    broken = page.press("Approve", {"args": '{"parcels": 5,'})
    assert broken.error("args").startswith("Not valid JSON")
    assert broken.field("args") == '{"parcels": 5,'

    broken.press("Approve", {"args": json.dumps(SHIPMENT | {"parcels": 6})})
    assert approved_args() == SHIPMENT | {"parcels": 6}


@pytest.mark.parametrize("typed", ["null", "[]", "7"])
def test_json_that_is_no_object_approves_nothing(page, typed):
    page = page.press("Write it as JSON").press("Approve", {"args": typed})

    assert page.error("args") == "The arguments must be a JSON object."
    assert Action.objects.get().status == "pending"


def test_the_preview_needs_no_javascript_and_decides_nothing(page):
    page = page.press("Preview", {"args.address.city": "York"})

    assert page.text_of("#preview .change > *") == "address.city Before: Leeds After: York"
    assert Action.objects.get().status == "pending"


def test_the_preview_shows_a_long_edit_whole(page):
    page = page.press("Preview", {"args.address.city": "Y" * 5_000})

    assert page.text_of("#preview ins").count("Y") == 5_000


def test_a_reducer_key_ends_up_as_previewed(desk, waiting):
    review = waiting({}, "noter")

    open_page(review).press("Continue", {"remove:state.notes.0": "on", "state.notes.2": "c"})

    assert desk.state(desk.work(review.run)) == {"notes": ["b", "c", "z"], "limit": 3}


def test_a_message_is_edited_as_text_and_keeps_its_other_fields(desk, waiting):
    message = {"role": "user", "content": "Hello", "id": "m1"}
    review = waiting(label() | {"messages": [message]})

    open_page(review).press("Approve", {"state.messages.0.content": "Goodbye"})

    assert desk.state(desk.work(review.run))["messages"] == [message | {"content": "Goodbye"}]


@pytest.mark.parametrize("kind", [Decimal, Decimal | None])
def test_a_decimal_is_a_number_field(kind):
    form = SchemaForm("amount", "", TypeAdapter(kind).json_schema(), 9.5, {"amount": "$1,200.50"})

    assert (form.root.control, form.root.value) == ("number", 1200.5)


def test_a_huge_state_key_is_loaded_only_when_asked_for(waiting):
    page = open_page(waiting(label() | {"bulk": "x" * 100_000}))

    assert page.html.find(id="state.bulk") is None
    assert len(page.press("Edit Bulk").field("state.bulk")) == 100_000


@pytest.mark.parametrize(
    ("typed", "number"),
    [("$1,200.50", 1200.5), ("\xa0180 ", 180), ("-$3", -3), (".5", 0.5), ("1E3", 1000), ("007", 7)],
)
def test_numbers_are_read_as_people_type_them(typed, number):
    assert from_text("number", typed) == number


@pytest.mark.parametrize(
    "typed", ["1,20", "0,500", "1.200,50", "1 2", "1$2", "inf", "1e999", "-", "e5"]
)
def test_an_ambiguous_number_is_refused(typed):
    with pytest.raises(ValueError, match="number"):
        from_text("number", typed)
