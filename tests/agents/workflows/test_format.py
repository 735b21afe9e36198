import os

import pytest

from agents.loading.manifest import list_agents
from approvals.core.errors import Invalid
from approvals.core.reviews.state_edits import editable_schema
from approvals.models import Agent, Tool

BRANCHING = """
    description: Pages someone if it is urgent
    state_schema: {ticket: str, urgent: bool}
    state: {urgent: false, seen: []}
    nodes:
      - name: sort
        run: |
          return {"seen": state["seen"] + ["sort"], "team": "billing"}
      - name: page
        run: |
          return {"seen": state["seen"] + ["page"]}
    edges:
      - {from: __start__, to: sort}
      - {from: sort, to: page, when: state.urgent}
      - {from: sort, to: __end__}
      - {from: page, to: __end__}
"""
TOOLS = """
from langchain_core.tools import tool
from hitl_site.sdk import guarded

paid = []

@guarded(cost="args.amount")
def pay(amount: float) -> str:
    paid.append(amount)
    return f"paid {amount}"

def echo(**given):
    return given

async def later(text):
    return {"late": text}

@tool
def shout(text: str) -> str:
    "Say it loudly."
    return text.upper()
"""


@pytest.fixture(autouse=True)
def tools(tmp_path):
    (tmp_path / "flow_tools.py").write_text(TOOLS)


def test_defaults_input_and_undeclared_keys_all_reach_the_state(desk, workflow):
    run = desk.start(workflow(BRANCHING), {"ticket": "Help", "extra": 1})

    assert run.status == "completed"
    assert desk.state(run) == {
        **{"ticket": "Help", "urgent": False, "extra": 1},
        **{"seen": ["sort"], "team": "billing"},
    }


def test_the_first_edge_that_matches_wins(desk, workflow):
    run = desk.start(workflow(BRANCHING), {"urgent": True})

    assert desk.state(run)["seen"] == ["sort", "page"]


def test_an_edit_at_a_breakpoint_decides_the_next_edge(desk, workflow):
    run = desk.start(workflow(BRANCHING + "    config: {interrupt_after: [sort]}"))
    review = desk.review(run)
    assert {*editable_schema(review)["properties"]} == {"ticket", "urgent", "seen", "team"}

    run = desk.decide(review, state={"urgent": True, "team": "vip", "new": [1]})

    expected = {"urgent": True, "seen": ["sort", "page"], "team": "vip", "new": [1]}
    assert (run.status, desk.state(run)) == ("completed", expected)


def test_an_edit_must_fit_the_declared_type(desk, workflow):
    run = desk.start(workflow(BRANCHING + "    config: {interrupt_after: [sort]}"))

    with pytest.raises(Invalid, match=r"state\.urgent"):
        desk.decide(desk.review(run), state={"urgent": "no"})


@pytest.mark.parametrize("input", [{"urgent": "no"}, ["a list"], "text"])
def test_input_that_does_not_fit_fails_before_any_node_runs(desk, workflow, input):
    run = desk.start(workflow(BRANCHING), input)

    assert run.status == "failed"
    assert run.error.startswith("The workflow cannot take this input. input")
    assert not run.steps.exists()


@pytest.mark.parametrize("side", ["before", "after"])
def test_all_nodes_pauses_once_at_each_node(desk, workflow, side):
    agent = workflow(BRANCHING + f"    config: {{interrupt_{side}: all_nodes}}")
    run = desk.start(agent, {"urgent": True})

    run = desk.decide(desk.review(desk.decide(desk.review(run))))

    assert run.status == "completed"
    assert [r.prompt for r in run.reviews.all()] == [f"Paused {side} sort", f"Paused {side} page"]


def test_the_pages_get_its_description_nodes_and_schema(workflow):
    agent = Agent.objects.get(name=workflow(BRANCHING))

    assert list_agents()["flow"].description == "Pages someone if it is urgent"
    assert agent.nodes == ["sort", "page"]
    assert agent.input_schema["properties"] == {
        "ticket": {"type": "string"},
        "urgent": {"type": "boolean", "default": False},
    }


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \n\n").encode(),
        lambda text: text.replace("false", "False").replace(": bool", ": Boolean").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "spaces", "case"],
)
def test_how_a_file_was_saved_makes_no_difference(desk, workflow, save):
    run = desk.start(workflow(save(BRANCHING)))

    assert desk.state(run) == {"urgent": False, "seen": ["sort"], "team": "billing"}


def test_without_edges_the_nodes_run_in_order(desk, workflow):
    agent = workflow("""
        nodes:
          - {name: one, run: 'return {"n": 1}'}
          - {name: idle, run: pass}
          - {name: two, run: 'return json.dumps(state)', output: seen}
        config:
    """)

    assert desk.state(desk.start(agent)) == {"n": 1, "seen": '{"n": 1}'}


def test_changing_the_state_in_place_leaks_into_no_other_run(desk, workflow):
    agent = workflow("""
        state: {items: []}
        nodes:
          - name: add
            run: |
              state["items"].append(1)
              return state
    """)

    assert [desk.state(desk.start(agent)) for _ in range(2)] == [{"items": [1]}] * 2


def test_an_edited_file_takes_effect_without_a_restart(desk, workflow, tmp_path):
    agent = workflow("nodes: [{name: a, run: return 1, output: n}]")
    (tmp_path / "flow.yaml").write_text("nodes: [{name: a, run: return 2, output: n}]")

    assert desk.state(desk.start(agent)) == {"n": 2}


def test_templates_keep_types_and_never_expand_the_state(desk, workflow):
    agent = workflow("""
        nodes:
          - name: call
            uses: flow_tools:echo
            with:
              number: "{{ state.n + 1 }}"
              digits: "{{ state.digits }}"
              text: "{{ state.n }} of {{ state.hostile }}"
              whole: "{{ state.hostile }}"
              blank: ["{{ 1 if false }}", "{{ [1 if false] }}", "{{ {'b': 1, 'a': 2} | tojson }}"]
              nested: [{keys: "{{ state.items | map('upper') }}"}, 5]
            output: got
          - {name: code, run: 'return "{{ state.n }}"', output: untouched}
    """)

    run = desk.start(agent, {"n": 1, "digits": "007", "hostile": "{{ 6*7 }}", "items": ["a"]})

    assert desk.state(run)["got"] == {
        **{"number": 2, "digits": "007", "text": "1 of {{ 6*7 }}", "whole": "{{ 6*7 }}"},
        "nested": [{"keys": ["A"]}, 5],
        "blank": ["", [""], '{"a": 2, "b": 1}'],
    }
    assert desk.state(run)["untouched"] == "{{ state.n }}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ state.missing }}", "has no attribute 'missing'"),
        ("{{ [1, {'to': state.missing}] }}", "has no attribute 'missing'"),
        ("To {{ [state.missing] }}.", "has no attribute 'missing'"),
        ("{{ [{}] | map(attribute='missing') }}", "has no attribute 'missing'"),
        ("{{ [state.missing] | tojson }}", "has no attribute 'missing'"),
        ("Dear {{ state.missing }}", "has no attribute 'missing'"),
        ("{{ state.items }}", "has no attribute 'items'"),
        ("{{ state.__class__.__mro__ }}", "SecurityError"),
        ("{{ state.clear() }}", "SecurityError"),
    ],
)
def test_a_template_that_cannot_be_filled_fails_the_run(desk, workflow, template, cause):
    agent = workflow(f'nodes: [{{name: a, uses: "flow_tools:echo", with: {{x: "{template}"}}}}]')

    run = desk.start(agent)

    assert run.status == "failed"
    assert "flow.yaml, line 1: The node a failed." in run.error
    assert cause in run.error


@pytest.mark.parametrize(
    ("when", "taken"),
    [
        ("state.n > 1", True),
        ('"{{ state.n > 2 }}"', False),
        ("state.missing", False),
        ("state.items", False),
        ("not state.items and not state['keys']", True),
        ("state.get('missing', 5) == 5 and 'n' in state.keys()", True),
        ("not state.missing and state['n'] == 2", True),
        ("false", False),
    ],
)
def test_conditions(desk, workflow, when, taken):
    agent = workflow(f"""
        nodes: [{{name: a, run: return True, output: taken}}]
        edges:
          - from: __start__
            to: a
            when: {when}
          - {{from: __start__, to: __end__}}
    """)

    run = desk.start(agent, {"n": 2})

    assert (run.status, "taken" in desk.state(run)) == ("completed", taken)


def test_a_run_with_no_matching_edge_fails_rather_than_completes(desk, workflow):
    run = desk.start(workflow(BRANCHING.replace("      - {from: sort, to: __end__}\n", "")))

    assert run.status == "failed"
    assert "flow.yaml, line 13: No edge from sort matches." in run.error


FAILING = """
    nodes:
      - name: divide
        run: |
          zero = 0
          return {"n": 1 / zero}
      - {name: after, run: return True, output: went_on}
"""


def test_an_error_in_a_node_names_its_line(desk, workflow):
    run = desk.start(workflow(FAILING))

    assert run.status == "failed"
    assert "flow.yaml, line 5: The node divide failed. ZeroDivisionError" in run.error


def test_without_raise_exceptions_the_error_goes_into_the_state(desk, workflow):
    run = desk.start(workflow(FAILING + "    config: {raise_exceptions: false}"))

    error = "The node divide failed. ZeroDivisionError: division by zero"
    assert (run.status, desk.state(run)) == ("completed", {"error": error, "went_on": True})


PAYING = """
    nodes:
      - {name: pay, uses: "flow_tools:pay", with: {amount: "{{ state.amount }}"}}
    config: {raise_exceptions: false}
"""


def test_a_guarded_function_waits_and_runs_as_edited(desk, workflow):
    run = desk.start(workflow(PAYING), {"amount": 900, "approved": True})
    from flow_tools import paid

    assert (paid, Tool.objects.get(agent="flow").name) == ([], "pay")

    run = desk.decide(desk.review(run), args={"amount": 800})

    assert (paid, desk.state(run)["result"]) == ([800], "paid 800.0")


def test_a_rejection_is_an_error_of_its_node(desk, workflow):
    run = desk.start(workflow(PAYING), {"amount": 900})

    run = desk.decide(desk.review(run), "reject", reason="Too much")

    assert "ActionRejected" in desk.state(run)["error"]
    assert "Too much" in desk.state(run)["error"]


def test_uses_takes_async_functions_and_langchain_tools(desk, workflow):
    agent = workflow("""
        nodes:
          - {name: a, uses: "flow_tools:later", with: {text: soon}}
          - {name: b, uses: "flow_tools.py:shout", with: {text: "{{ state.late }}"}, output: loud}
    """)

    assert desk.state(desk.start(agent)) == {"late": "soon", "loud": "SOON"}


def test_yes_and_no_stay_text(desk, workflow):
    agent = workflow("""
        nodes:
          - name: check
            uses: hitl_site.sdk:ask
            with: {question: Ship it, choices: [YES, NO]}
            output: verdict
    """)
    review = desk.review(desk.start(agent))
    assert review.choices == ["YES", "NO"]

    assert desk.state(desk.decide(review, "answer", answer="NO")) == {"verdict": "NO"}


def test_the_env_of_langgraph_json_reaches_a_workflow(desk, workflow, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    text = "nodes: [{name: a, run: 'import os; return os.environ[\"SHOP\"]', output: shop}]"

    run = desk.start(workflow(text, env={"SHOP": "north"}))

    assert desk.state(run) == {"shop": "north"}
