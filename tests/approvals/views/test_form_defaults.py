"""A form sends what it shows, where a schema has defaults."""

from datetime import date

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from pydantic import BaseModel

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


def test_a_space_in_a_key_that_is_not_set_is_no_edit(desk):
    review = desk.review(desk.start(in_a_row(logs("a"), logs("b"), interrupt_before=["b"])))

    open_page(review).press("Continue", {"state.result": " "})

    assert desk.state(desk.work(review.run)) == {"log": ["a", "b"]}
