import json

import pytest

from approvals.models import Action, Review
from approvals.policy.cel.shapes import Shape
from tests.approvals.admin.conftest import Visitor
from tests.support.desk import user
from tests.support.pages import open_page

SCHEMA = {
    "type": "object",
    "properties": {
        "weight": {"$ref": "#/definitions/Weight"},
        "shelf": {
            "type": "array",
            "items": [{"enum": ["A", "B"]}, {"type": "integer"}],
            "maxItems": 2,
        },
    },
    "definitions": {"Weight": {"type": "number", "minimum": 0, "exclusiveMinimum": True}},
}
ARGS = {"weight": 0.5, "shelf": ["A", 1]}


@pytest.fixture(
    params=[{}, {"$schema": "http://json-schema.org/draft-04/schema#"}], ids=["unnamed", "draft 4"]
)
def review(request, desk, app):
    rule = {"name": "light", "when": 'tool == "store" && args.weight < 0.75', "then": "full"}
    tools = {"store": {"cost": 0, "args_schema": request.param | SCHEMA}}
    desk.publish(json.dumps({"tools": tools, "rules": [rule]}))
    reply = app.post("/actions", {"agent": "stock", "tool": "store", "args": ARGS})
    return Review.objects.get(pk=reply.json()["review"])


def test_a_call_and_its_edit_are_checked_by_the_schemas_own_draft(review, reviewer):
    assert not any("schema" in reason for reason in review.reasons)

    refused = reviewer.decide(review, args={"weight": 0, "shelf": ["A", "top"]})
    accepted = reviewer.decide(review, args={"weight": 0.25, "shelf": ["B", 2]})

    assert refused.json()["errors"] == {
        "args.weight": "Must be more than 0.",
        "args.shelf[1]": "Must be a whole number.",
    }
    assert accepted.status_code == 201


def test_the_form_gives_each_item_its_own_control(review):
    page = open_page(review)
    assert page.html.find(id="args.shelf.0").name == "select"
    assert not page.html.select('[name="args.shelf.2"], [value="add:args.shelf"]')

    assert (
        page.press("Approve", {"args.weight": "0"}).error("args.weight") == "Must be more than 0."
    )
    page.press("Approve", {"args.weight": "0.25", "args.shelf.0": '"B"', "args.shelf.1": "7"})

    assert Action.objects.get().args == {"weight": 0.25, "shelf": ["B", 7]}


def test_the_policys_pages_read_it(review):
    admin = Visitor(user("admin", "admin"))

    for path in ("rules/", "rules/edit/?tool=store", "try/?tool=store", "tools/", "draft/"):
        assert admin.open(f"policy/{path}").reply.status_code == 200
    weight = Shape(SCHEMA, SCHEMA).fields["weight"]
    assert (weight.takes(0), weight.takes(0.5)) == (False, True)
