"""A conversation as the dashboard and the API hold it, with no terminal."""

import pytest

from agents.runtime.hosted_graph import HostedGraph
from approvals.core.errors import Forbidden, Invalid
from approvals.core.runs.wakeups import wake
from approvals.models import Run
from tests.support.desk import user

ASK = """
    state: {answers: []}
    nodes:
      - name: ask
        run: |
          answers = state["answers"] + ([state["response"]] if "response" in state else [])
          return {"answers": answers, "question": f"Q{len(answers)}", "done": len(answers) == 2}
"""
SHAPES = {
    "pause after the only node": "config: {interrupt_after: [ask], interactive: true}",
    "no pause at all": "config: {response_key: response}",
    "a loop with no way out": """edges: [{from: __start__, to: ask}, {from: ask, to: ask}]
    config: {interrupt_after: [ask], complete_key: done}""",
    "a loop with a condition": """edges:
      - {from: __start__, to: ask}
      - {from: ask, to: __end__, when: state.done}
      - {from: ask, to: ask}
    config: {interrupt_after: [ask], interactive: true}""",
    "pause before a second node": """  - {name: listen, run: pass}
    config: {interrupt_before: [listen], question_key: "prompt, question"}""",
}
ONE_NODE = f"{ASK}    {SHAPES['pause after the only node']}"


def answer(desk, run, value, **more):
    return desk.decide(desk.review(run), "answer", answer=value, **more)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_question_is_asked_once_though_every_message_comes_twice(desk, workflow, shape):
    run = desk.start(workflow(f"{ASK}    {SHAPES[shape]}"))

    for _ in range(2):
        wake(run)
        run = answer(desk, desk.work(run), "the same")

    assert (run.status, desk.state(run)["answers"]) == ("completed", ["the same"] * 2)
    assert [(r.kind, r.prompt) for r in run.reviews.all()] == [
        ("question", "Q0"),
        ("question", "Q1"),
    ]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("survives", [0, 1, 2])
def test_a_worker_that_dies_loses_no_answer_and_repeats_none(desk, workflow, monkeypatch, survives):
    run, invoke, calls = desk.start(workflow(ONE_NODE)), HostedGraph.invoke, []

    def dying(hosted, *args, **kwargs):
        if survives:
            invoke(hosted, *args, **kwargs)
        calls.append(1)
        if len(calls) >= survives:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(HostedGraph, "invoke", dying)
        with pytest.raises(Killed):
            answer(desk, run, "first")
    run = answer(desk, desk.work(run), "second")

    assert (run.status, desk.state(run)["answers"]) == ("completed", ["first", "second"])


def test_without_the_config_its_pause_is_a_plain_breakpoint(desk, workflow):
    run = desk.start(workflow(ASK + "    config: {interrupt_after: [ask]}"))

    assert desk.review(run).kind == "breakpoint"
    assert desk.decide(desk.review(run)).status == "completed"


def test_a_pause_with_no_question_stays_a_breakpoint(desk, workflow):
    run = desk.start(workflow(ASK + "    config: {interrupt_before: [ask], interactive: true}"))
    assert desk.review(run).kind == "breakpoint"

    assert desk.review(desk.decide(desk.review(run))).prompt == "Q0"


def test_a_complete_key_ends_the_run_without_passing_the_pause(desk, workflow):
    agent = workflow("""
        nodes: [{name: pay, run: return True, output: paid}]
        config: {interrupt_before: [pay], interactive: true}
    """)

    run = desk.start(agent, {"done": True})

    assert (run.status, desk.state(run)) == ("completed", {"done": True})


def test_a_breakpoint_that_the_policy_gives_verdicts_never_becomes_a_question(desk, workflow):
    desk.publish("agents: {flow: {breakpoint: {approve: {ok: true}, reject: {ok: false}}}}")

    assert desk.review(desk.start(workflow(ONE_NODE))).kind == "breakpoint"


@pytest.mark.parametrize(
    ("schema", "input", "wrong", "right"),
    [
        ("{}", {}, 5, "five"),
        ("{response: int}", {}, "five", 5),
        ("{}", {"choices": ["YES", "NO"]}, "maybe", "NO"),
    ],
)
def test_an_answer_that_does_not_fit_never_reaches_the_graph(
    desk, workflow, schema, input, wrong, right
):
    run = desk.start(workflow(f"{ONE_NODE}\n    state_schema: {schema}"), input)

    with pytest.raises(Invalid):
        answer(desk, run, wrong)

    assert desk.state(answer(desk, run, right))["answers"] == [right]


def test_a_state_edit_can_go_with_an_answer(desk, workflow):
    run = answer(desk, desk.start(workflow(ONE_NODE)), "a", state={"note": "checked"})

    assert (desk.state(run)["answers"], desk.state(run)["note"]) == (["a"], "checked")


def test_an_application_answers_only_where_the_policy_lets_it(desk, workflow):
    agent, app = workflow(ONE_NODE), user("app", "agent")
    with pytest.raises(Forbidden):
        answer(desk, desk.start(agent), "a", by=app)

    desk.publish("agents: {flow: {requester_answers: true}}")

    assert desk.state(answer(desk, desk.start(agent), "a", by=app))["answers"] == ["a"]


def test_rejecting_a_question_cancels_the_run(desk, workflow):
    desk.decide(desk.review(desk.start(workflow(ONE_NODE))), "reject", reason="Wrong customer")

    assert Run.objects.get().status == "cancelled"
