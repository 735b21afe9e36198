"""A person's no to a question whose code cannot be read."""

import pytest
from langgraph.types import interrupt

from tests.agents.kit import final_state, returning
from tests.support.pages import open_page


@pytest.fixture
def review(desk):
    return desk.review(desk.start(returning(lambda: interrupt("Delete it?"))))


@pytest.mark.parametrize("typed", ["no", " No. ", "Reject", "Please don't", "Absolutely not"])
def test_it_is_not_sent_until_they_have_been_asked(desk, review, typed):
    asked = open_page(review).press("Send the answer", {"answer": typed})

    assert "may take any text for a yes" in asked.text
    assert desk.work(review.run).status == "waiting"

    asked.press("Stop the run")
    assert desk.work(review.run).status == "cancelled"


def test_they_can_send_it_all_the_same(desk, review):
    open_page(review).press("Send the answer", {"answer": "No"}).press("Send the answer anyway")
    assert final_state(desk, desk.work(review.run))["result"] == "No"


@pytest.mark.parametrize("typed", ["Yes", "November", "Only the drafts"])
def test_other_text_goes_at_once(desk, review, typed):
    open_page(review).press("Send the answer", {"answer": typed})
    assert final_state(desk, desk.work(review.run))["result"] == typed


def test_an_admins_button_needs_no_second_look(desk, review):
    desk.publish("agents: {agent: {answers: {Keep: 'no', Delete: 'yes'}}}")
    open_page(review).press("Keep")
    assert final_state(desk, desk.work(review.run))["result"] == "no"
