import operator
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from approvals.core.runs.steps import state_at
from approvals.models import Review, Run

SUMMARY = {"used_for": "Thé", "would_buy_again": True, "improve": "The lid"}
PLAIN = """
    state: {heard: []}
    nodes:
      - name: ask
        run: |
          heard = state["heard"] + ([state["response"]] if "response" in state else [])
          if len(heard) == 2:
              return {"heard": heard, "next_question": "Goodbye", "finished": True}
          return {"heard": heard, "prompt": f"Q{len(heard)}", "message": "Not this one"}
    config: {interrupt_after: [ask]}
"""


def state():
    return state_at(Run.objects.get())


@pytest.mark.parametrize(
    "how",
    [
        {"piped": "Thé\nYes\nThe lid\n"},
        {"piped": "\ufeff Thé \r\n\r\n1\r\nThe lid"},
        {"typed": ["Thé", "maybe", "yes", "The lid"]},
    ],
    ids=["piped", "saved on windows", "typed"],
)
def test_the_interview_example(hitl, interview, how):
    done = hitl("run", interview, "-I", **how)

    assert (done.code, state()["summary"]) == (0, SUMMARY)
    assert "Agent: What do you use the kettle for?" in done.text
    assert "Agent: Thank you." in done.out


def test_the_flag_alone_makes_a_conversation_of_a_breakpoint(hitl, write):
    done = hitl("run", write(PLAIN), "--interactive", piped="a\nb\nnever read\n")

    assert (done.code, state()["heard"]) == (0, ["a", "b"])
    assert [review.prompt for review in Review.objects.all()] == ["Q0", "Q1"]


def test_the_closing_text_is_not_the_last_question_again(hitl, write):
    file = write(PLAIN.replace(', "message": "Not this one"', ""))

    done = hitl("run", file, "-I", "--display-format", "raw", piped="a\nb\n")

    assert done.out.splitlines() == ["Q0", "Q1", "Goodbye"]


def test_flags_name_other_keys(hitl, write):
    text = PLAIN.replace("response", "said").replace("finished", "over").replace("prompt", "line")
    keys = ["--question-key", "nope,line", "--response-key", "said", "--complete-key", "over"]

    done = hitl("run", write(text), "-I", *keys, "--display-key", "heard", piped="a\nb\n")

    assert (done.code, state()["heard"]) == (0, ["a", "b"])
    assert "heard: []\nAgent: Q0" in done.out


def test_with_json_the_last_line_is_the_final_state(hitl, interview):
    done = hitl("run", interview, "-I", "--display-format", "JSON", piped="Thé\n1\nThe lid\n")

    assert done.events[-1] == state()
    assert done.events[1]["prompt"] == "What do you use the kettle for?"


def test_a_conversation_cut_short_goes_on_in_the_dashboard_and_back(hitl, write, desk):
    assert hitl("run", write(PLAIN), "-I").code == 3

    run = desk.decide(Review.objects.open().get(), "answer", answer="a")

    assert hitl("resume", run.pk, "-I", piped="b\n").code == 0
    assert state()["heard"] == ["a", "b"]


def test_resume_can_turn_a_parked_breakpoint_into_a_conversation(hitl, write):
    assert hitl("run", write(PLAIN)).code == 3

    assert hitl("resume", Run.objects.get().pk, "-I", piped="a\nb\n").code == 0
    assert state()["heard"] == ["a", "b"]


def test_input_with_the_response_key_answers_one_question(hitl, interview):
    hitl("run", interview)

    done = hitl("resume", Run.objects.get().pk, "--input", '{"response": "Tea"}')

    assert (done.code, state()["answers"]) == (3, ["Tea"])


def test_auto_continue_never_answers_a_question(hitl, interview):
    done = hitl("run", interview, "--auto-continue", piped="Tea\n")

    assert (done.code, state()["answers"]) == (3, [])


@pytest.mark.parametrize("command", ["run", "resume"])
def test_a_piped_line_never_passes_a_breakpoint_that_asks_nothing(hitl, triage, command):
    if command == "resume":
        hitl("run", triage)

    done = hitl(command, triage if command == "run" else Run.objects.get().pk, "-I", piped="c\n")

    assert (done.code, Review.objects.open().get().kind) == (3, "breakpoint")
    assert "There is no question under question, prompt" in done.out


def test_bytes_that_are_not_text_leave_the_run_parked(hitl, interview):
    done = hitl("run", interview, "-I", piped=b"Th\xe9\n")

    assert (done.code, state()["answers"]) == (3, [])
    assert "not UTF-8" in done.out


class Chat(TypedDict, total=False):
    question: str
    response: str
    heard: Annotated[list[str], operator.add]
    done: bool


def test_a_python_graph_holds_a_conversation_the_same_way(hitl, desk):
    def ask(state):
        said = [state["response"]] if "response" in state else []
        return {"heard": said, "question": "More?", "done": said == ["no"]}

    graph = StateGraph(Chat).add_node(ask).add_edge(START, "ask").compile(interrupt_after=["ask"])

    done = hitl("run", desk.add_agent(graph), "-I", piped="yes\nyes\nno\n")

    assert (done.code, state()["heard"]) == (0, ["yes", "yes", "no"])


class Asked(TypedDict, total=False):
    question: str
    got: Any


@pytest.mark.parametrize(
    ("payload", "line", "expected"),
    [
        ("Name?", "42", "42"),
        ({"question": "OK?", "cost": 1}, '{"approved": true}', {"approved": True}),
        ({"question": "Size?", "choices": [2, 1]}, "1", 1),
        ({"question": "Which?", "choices": ["a", "A"]}, "A", "A"),
        ({"question": "Which?", "choices": [{"id": 7}, None]}, "1", {"id": 7}),
    ],
)
def test_a_line_answers_a_graphs_own_interrupt(hitl, desk, payload, line, expected):
    builder = StateGraph(Asked).add_node("ask", lambda state: {"got": interrupt(payload)})
    agent = desk.add_agent(builder.add_edge(START, "ask"))

    done = hitl("run", agent, "-I", "--input", '{"question": "Its own"}', piped=line)

    assert (done.code, state()["got"]) == (0, expected)


def test_an_answer_to_a_schema_is_json_and_is_checked(hitl, write):
    file = write("""
        nodes:
          - name: ask
            uses: hitl_site.sdk:ask
            with: {question: How many, schema: {type: integer, minimum: 1}}
    """)

    done = hitl("run", file, typed=["three", "0", "3"])

    assert "Must be 1 or more" in done.err
    assert state() == {"result": 3}
