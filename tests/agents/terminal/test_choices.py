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
