"""A form sends what it shows, where a schema has defaults."""

import json
from datetime import date

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from pydantic import BaseModel

from approvals.models import Action, Review
from hitl_site.sdk import ask
from tests.agents.kit import HELLO, Bank, agent_calling, in_a_row, logs, returning
from tests.support.pages import open_page


class Options(BaseModel):
    dry_run: bool = True
    limit: int = 10


class Findings(BaseModel):
    ok: bool
    problems: list[str]
    note: str | None


class Line(BaseModel):
    sku: str
    remark: str | None
    count: int = 1


class Plan(BaseModel):
    options: Options
    backup: Options | None = None


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def purging(desk, bank):
    @tool
    def purge(
        options: Options = Options(dry_run=False, limit=5_000),  # noqa: B008
        cc: str = "boss@example.com",
        signature: str = "Regards,\nThe team",
        copies: int = 2,
        on: date | None = None,
        lines: list[Line] | None = None,
        first: Line | None = None,
    ):
        """Purge."""
        return bank.record((options, cc)) and "done"

    asking = [HumanInTheLoopMiddleware({"purge": True})]
    return lambda **args: desk.review(
        desk.start(agent_calling([purge], [("purge", args)], middleware=asking), HELLO)
    )


def test_an_omitted_object_shows_its_own_default_and_an_edit_keeps_the_rest(desk, bank, purging):
    page = open_page(review := purging())
    assert page.field("args.options.limit") == "5000"

    page.press("Approve", {"args.options.limit": "20", "args.cc": ""})

    desk.work(review.run)
    assert bank.paid == [(Options(dry_run=False, limit=20), "")]


def test_a_number_cannot_be_emptied_into_its_default(purging):
    page = open_page(purging(copies=1)).press("Approve", {"args.copies": ""})

    assert (page.status, "This is required." in page.text) == (422, True)


def test_no_control_would_be_changed_by_a_browser(purging):
    html = open_page(purging(on="2027-02-30")).html

    assert html.find(id="args.signature").name == "textarea"
    assert html.find(id="args.on").get("type") != "date"


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (Findings, Findings(ok=True, problems=[], note=None).model_dump()),
        (
            {"type": "object", "properties": {"ok": {"type": "boolean"}, "n": {"default": 3}}},
            {"ok": True, "n": 3},
        ),
    ],
)
def test_an_answer_holds_what_was_shown_and_left_alone(desk, schema, answer):
    review = desk.review(desk.start(returning(lambda: ask("Well?", schema=schema))))

    open_page(review).press("Send the answer", {"answer.ok": "true"})

    review.refresh_from_db()
    assert review.answer == answer


@pytest.mark.parametrize(
    ("schema", "typed", "answer"),
    [
        ({"type": "integer", "default": 3}, {}, 3),
        (list[str], {}, []),
        (Plan, {}, {"options": {"dry_run": True, "limit": 10}, "backup": None}),
        (list[Options], {"answer.0.limit": "5"}, [{"dry_run": True, "limit": 5}]),
        (list[Line], {"answer.0.sku": "A"}, [{"sku": "A", "remark": None, "count": 1}]),
    ],
)
def test_an_answer_holds_what_was_shown_at_any_depth(desk, schema, typed, answer):
    review = desk.review(desk.start(returning(lambda: ask("Well?", schema=schema))))

    open_page(review).press("Send the answer", typed)

    review.refresh_from_db()
    assert (review.status, review.answer) == ("answered", answer)


def test_what_an_edit_adds_holds_what_was_shown(purging):
    open_page(purging()).press("Approve", {"args.lines.0.sku": "A", "args.first.sku": "A"})

    line = {"sku": "A", "remark": None, "count": 1}
    action = Action.objects.get()
    assert action.args == action.proposed_args | {"lines": [line], "first": line}


def test_an_answer_keeps_its_defaults_when_written_as_json(desk):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}, "n": {"default": 3}}}
    review = desk.review(desk.start(returning(lambda: ask("Well?", schema=schema))))
    Review.objects.update(raised_by_graph=True)

    page = open_page(review).press("Write it as JSON", {"answer.ok": "true"})

    assert json.loads(page.field("answer")) == {"ok": True, "n": 3}


def test_an_object_says_so_if_its_defaults_will_not_be_sent(desk):
    review = desk.review(desk.start(returning(lambda: ask("Well?", schema=Plan))))

    groups = open_page(review).html.select("[data-sends] .group")

    assert ["Left out unless" in group.get_text() for group in groups] == [False, True]


def test_a_space_in_a_key_that_is_not_set_is_no_edit(desk):
    review = desk.review(desk.start(in_a_row(logs("a"), logs("b"), interrupt_before=["b"])))

    open_page(review).press("Continue", {"state.result": " "})

    assert desk.state(desk.work(review.run)) == {"log": ["a", "b"]}
