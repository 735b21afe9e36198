"""A graph's own `interrupt()`."""

import pytest
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops import asking_again
from approvals.core.errors import Conflict, Forbidden, Invalid
from approvals.core.reviews.decisions import Ballot, decide
from hitl_site.sdk import ask
from tests.agents.kit import (
    answer,
    approve,
    final_state,
    in_a_row,
    killed_at,
    open_reviews,
    retry,
    returning,
    side_by_side,
)
from tests.support.desk import user


def asking(value, **options):
    return returning(lambda: interrupt(value, **options))


def asks(name):
    return name, lambda state: {"log": [f"{name}={interrupt(name)}"]}


@pytest.mark.parametrize("value", [None, {}, False, 0, "", [], {"0" * 32: 1}, {"1": "a"}])
def test_every_json_value_arrives_as_an_answer(desk, value):
    run = answer(desk, desk.start(returning(lambda: repr(interrupt("What?")))), value)

    assert final_state(desk, run)["result"] == repr(value)


@pytest.mark.parametrize(
    ("payload", "prompt", "choices", "tier"),
    [
        ("Go on?", "Go on?", None, "quick"),
        ({"banner": "Pick", "resume_choices": ["a", "b"]}, "Pick", ["a", "b"], "quick"),
        ({"question": "Pick", "options": [1, 2], "cost": 50}, "Pick", [1, 2], "full"),
        ({"message": "Sure?", "type": "full_review"}, "Sure?", None, "full"),
        ({"risk_score": 0.9}, "", None, "full"),
        ({"action_requests": 3, "review_configs": [1]}, "", None, "quick"),
        ([1, "two"], "", None, "quick"),
        ([], "", None, "quick"),
        (None, "", None, "quick"),
    ],
)
def test_any_payload_becomes_a_question(desk, payload, prompt, choices, tier):
    review = desk.review(desk.start(asking(payload)))

    assert (review.kind, review.payload) == ("question", payload)
    assert (review.prompt, review.choices, review.tier) == (prompt, choices, tier)


class Quote(BaseModel):
    price: int

    def model_post_init(self, _):
        if self.price == 13:
            raise ValueError("unlucky")


@pytest.mark.parametrize(
    ("graph", "wrong", "right"),
    [
        (asking({"question": "Which?", "choices": ["a"]}), "b", "a"),
        (asking("Price?", response_schema=Quote), {"price": "free"}, {"price": 3}),
    ],
    ids=["choices", "schema"],
)
def test_an_answer_that_does_not_fit_never_reaches_the_graph(desk, graph, wrong, right):
    run = desk.start(graph)
    assert desk.review(run).buttons == {}

    with pytest.raises(Invalid):
        answer(desk, run, wrong)

    assert final_state(desk, answer(desk, run, right))["result"] == right


def test_the_policy_can_fix_an_agents_buttons(desk):
    desk.publish("agents: {agent: {answers: {Ship: go, Hold: {wait: true}}}}")

    assert desk.review(desk.start(asking("Go?"))).buttons == {"Ship": "go", "Hold": {"wait": True}}


def test_a_requester_answers_questions_only_where_the_policy_says_so(desk, bank):
    graph = returning(lambda: [interrupt("Size?"), ask("Colour?"), bank.pay(20)])
    app, other = user("app", "agent"), user("other", "agent")
    with pytest.raises(Forbidden):
        answer(desk, desk.start(graph), "M", by=app)

    desk.publish("agents: {agent: {requester_answers: true}}")
    run = desk.start(graph)
    with pytest.raises(Forbidden):
        answer(desk, run, "M", by=other)
    run = answer(desk, answer(desk, run, "M", by=app), "red", by=app)

    with pytest.raises(Forbidden):
        approve(desk, run, by=app)
    assert final_state(desk, approve(desk, run))["result"] == ["M", "red", "paid 20"]


@pytest.mark.parametrize("after", [False, True], ids=["before sending", "after sending"])
def test_an_answer_sent_again_after_a_crash_leaves_the_next_question_waiting(desk, after):
    run = desk.start(returning(lambda: [interrupt("First?"), interrupt("Second?")]))
    with killed_at(HostedGraph, "invoke", after=after):
        answer(desk, run, "one")

    run = desk.work(desk.work(run))

    assert desk.review(run).prompt == "Second?"
    assert final_state(desk, answer(desk, run, "two"))["result"] == ["one", "two"]


def test_of_a_yes_and_a_no_only_the_first_counts(desk):
    review = desk.review(desk.start(asking("Go on?")))
    decide(review.pk, user("one"), Ballot("answer", 1, answer="yes"))

    with pytest.raises(Conflict, match="one has already answered"):
        decide(review.pk, user("two"), Ballot("answer", 1, answer="no"))

    assert final_state(desk, desk.work(review.run))["result"] == "yes"


@pytest.mark.parametrize("all_at_once", [False, True])
def test_parallel_questions_get_one_review_each_in_any_order(desk, all_at_once):
    run = desk.start(side_by_side(asks("a"), ("child", side_by_side(asks("b"), asks("c")))))

    for review in sorted(open_reviews(run), key=lambda review: review.prompt, reverse=True):
        decide(review.pk, user("reviewer"), Ballot("answer", 1, answer=review.prompt.upper()))
        if not all_at_once:
            desk.work(run)

    assert final_state(desk, desk.work(run))["log"] == ["a=A", "b=B", "c=C"]
    assert run.reviews.count() == 3


def test_a_question_in_a_subgraph_shows_the_subgraphs_state(desk):
    children = {"child": in_a_row(asks("a"))}  # LangGraph cannot see into a dict

    review = desk.review(desk.start(returning(lambda: children["child"].invoke({"note": "in"}))))

    assert (review.in_subgraph, review.subgraph_state["note"]) == (True, "in")


def test_a_question_that_no_answer_can_reach_fails_the_run_instead_of_repeating(desk):
    run = desk.start(in_a_row(("child", in_a_row(asks("a"), checkpointer=False))))

    assert "without checkpointer=False" in run.error


def count():
    return int(interrupt("How many?"))


async def count_async(state):
    return {"result": count()}


@entrypoint()
def count_in_task(input):
    return {"result": task(count)().result()}


@pytest.mark.parametrize(
    "graph",
    [
        returning(count),
        in_a_row(count_async),
        in_a_row(("child", returning(count))),
        count_in_task,
        returning(lambda: int(ask("How many?"))),
    ],
    ids=["node", "async", "subgraph", "task", "ask"],
)
def test_an_answer_that_makes_the_node_raise_is_asked_for_again(desk, graph):
    run = answer(desk, answer(desk, desk.start(graph), "many"), "lots")

    review = desk.review(run)
    assert (run.status, review.version, review.prompt) == ("waiting", 3, "How many?")
    assert "ValueError: invalid literal for int() with base 10: 'lots'" in review.problem
    assert final_state(desk, answer(desk, run, "3"))["result"] == 3


def test_an_answer_that_a_schemas_own_checks_refuse_is_asked_for_again(desk):
    run = answer(desk, desk.start(asking("Price?", response_schema=Quote)), {"price": 13})
    assert "unlucky" in desk.review(run).problem

    assert final_state(desk, answer(desk, run, {"price": 3}))["result"] == {"price": 3}


def test_asking_again_keeps_earlier_answers_and_finished_branches(desk, bank):
    graph = side_by_side(
        ("both", lambda state: {"result": [interrupt("Name?"), count()]}),
        ("other", lambda state: {"log": [bank.record(1)]}),
    )

    run = answer(desk, answer(desk, answer(desk, desk.start(graph), "Box"), "many"), "3")

    assert final_state(desk, run) == {"result": ["Box", 3], "log": ["paid 1"]}
    assert bank.paid == [1]


def test_a_crash_before_asking_again_still_asks_again(desk):
    run = desk.start(returning(count))
    with killed_at(asking_again, "reopen"):
        answer(desk, run, "many")

    assert "ValueError" in desk.review(desk.work(run)).problem


def test_an_answer_that_routes_nowhere_is_asked_for_again(desk):
    run = answer(
        desk, desk.start(in_a_row(("pick", lambda s: Command(goto=interrupt("To?"))))), "x"
    )

    assert "routed to 'x'" in desk.review(run).problem
    assert answer(desk, run, "__end__").status == "completed"


def test_a_later_nodes_failure_is_not_blamed_on_the_answer(desk, bank):
    bank.after_paying = [ConnectionError("down")]
    child = in_a_row(asks("a"), ("later", lambda state: {"log": [bank.record(1)]}))

    run = answer(desk, desk.start(in_a_row(("child", child))), "A")
    assert run.error == "ConnectionError: down"

    assert final_state(desk, retry(desk, run))["log"] == ["a=A", "paid 1"]
    assert run.reviews.get().version == 1


@pytest.mark.parametrize("question", [interrupt, ask])
def test_an_answer_stands_once_an_action_has_run_on_it(desk, bank, question):
    errors = [ConnectionError("down")]

    def work():
        result = bank.pay(question("How much?"))
        if errors:
            raise errors.pop()
        return result

    run = approve(desk, answer(desk, desk.start(returning(work)), 20))
    assert run.error == "ConnectionError: down"

    assert (final_state(desk, retry(desk, run))["result"], bank.paid) == ("paid 20", [20])
