import pytest
from langgraph.types import interrupt

from agents.terminal.prompts import read_answer
from hitl_site.sdk import ask
from tests.agents.kit import returning


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (lambda: ask("Hours?", choices=[0.5, 1.0, 2.0]), 2.0),
        (lambda: ask("Size?", choices=["small", "large"]), "large"),
        (lambda: interrupt("How many seats?"), "2"),
    ],
)
def test_a_number_is_a_position_only_where_it_cannot_be_the_answer(desk, question, answer):
    assert read_answer(desk.review(desk.start(returning(question))), "2") == answer


@pytest.mark.parametrize(("then", "code"), [("a", 1), ("s", 0)])
def test_a_no_that_the_graph_may_take_for_a_yes_is_asked_about(desk, hitl, then, code):
    desk.add_agent(returning(lambda: interrupt("Delete it?")))

    done = hitl("run", "agent", typed=["No", then])

    assert (done.code, "may take any text for a yes" in done.text) == (code, True)
