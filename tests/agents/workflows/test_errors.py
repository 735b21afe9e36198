"""Each mistake is reported with its file and line, before anything runs."""

import importlib
from textwrap import dedent

import pytest

from agents.loading.importing import LoadError
from agents.workflows.compiler import compile_workflow
from agents.workflows.source import Source, WorkflowError
from approvals.models import Agent

NODE = "nodes:\n  - {name: a, run: pass}\n"
EDGE = NODE + "edges:\n  - {from: __start__, to: a}\n"


def node(*lines):
    return "nodes:\n  - name: a\n" + "".join(f"    {line}\n" for line in lines)


MISTAKES = [
    ("", 1, "The file is empty"),
    ("- a list", 1, "A workflow takes keys and values"),
    ("name: x\n", 1, "The key nodes is missing"),
    ("name: x\nnodes: []", 2, "nodes cannot be empty"),
    (NODE + "name: [", 3, "Not valid YAML"),
    ("nodes:\n\t- name: a", 2, "Not valid YAML"),
    (NODE + "nodes: []", 3, "The key 'nodes' is already on line 1"),
    (NODE + "state: !!python/object/apply:os.getpid []", 3, "Not valid YAML"),
    (NODE + "Edges: []", 3, "Did you mean edges?"),
    (NODE + "config:\n  interupt_after: [a]", 4, "Did you mean interrupt_after?"),
    (NODE + "config:\n  interrupt_after:\n    - a\n    - b", 6, "There is no node 'b'"),
    (NODE + "config: {raise_exceptions: perhaps}", 3, "raise_exceptions"),
    (NODE + "  - {name: a, run: pass}", 3, "There is already a node a, on line 2"),
    (NODE + "  - {name: __end__, run: pass}", 3, "cannot name a node"),
    (NODE + "  - {name: 'a|b', run: pass}", 3, "cannot name a node"),
    (NODE + "  - {name: all_nodes, run: pass}", 3, "cannot name a node"),
    (NODE + "  - {run: pass}", 3, "The key name is missing"),
    (NODE + "state_schema:\n  n: whole", 4, "'whole' is not a type"),
    (NODE + "state_schema: {n: int}\nstate:\n  n: many", 5, "The default for n does not fit"),
    (node(), 2, "needs either run or uses"),
    (node("run: pass", "uses: llm.call"), 2, "needs either run or uses"),
    (node("run: pass", "with: {a: 1}"), 4, "with goes with uses"),
    (node("run: |", "  n = 1", "", "  return {n"), 6, "Not valid Python"),
    (node("run: return ("), 3, "Not valid Python"),
    (node("run: |-", "  await it"), 4, "Not valid Python"),
    (node("run: |", "  yield {}"), 4, "cannot yield"),
    (node("uses: nowhere_at_all:f"), 3, "No module named 'nowhere_at_all'"),
    (node("uses: json:__name__"), 3, "is not a function"),
    (node("uses: llm.call", "with: {model: x}"), 4, "missing a required argument: 'messages'"),
    (node("uses: llm.call", "with: {messages: [], heat: 1}"), 4, "argument 'heat'"),
    (node("uses: llm.call", "with:", "  messages:", "    - '{{ state. }}'"), 6, "valid template"),
    (node("uses: llm.call", "with:", "  messages: 'a {{ ticket }}'"), 5, "write state.ticket"),
    (node("uses: llm.call", "with:", "  messages: '{{ state | nope }}'"), 5, "No filter named"),
    (EDGE + "  - {from: a, to: A}", 5, "Did you mean a?"),
    (EDGE + "  - {from: __end__, to: a}", 5, "An edge cannot lead from '__end__'"),
    (EDGE + "  - {from: a, to: a, when: }", 5, "when takes an expression"),
    (EDGE + "  - {from: a, to: a, when: state.n >}", 5, "Not a valid template"),
    (EDGE + "  - {from: a, to: a, when: urgent}", 5, "write state.urgent"),
    (EDGE + "  - {from: a, to: a, when: '{{ state.a }} and {{ state.b }}'}", 5, "valid template"),
    (NODE + "edges:\n  - {from: a, to: __end__}", 3, "No edge leads from __start__"),
    (NODE + "  - {name: b, run: pass}\nedges: [{from: __start__, to: a}]", 2, "leads from a."),
    # The Edge Agent has these.
    (NODE + "variables: {a: 1}", 3, "variables is a feature of The Edge Agent that is not"),
    (node("run: pass", "goto: a"), 4, "goto is a feature"),
    (node("uses: http.get"), 3, "The action 'http.get' is not supported"),
    (node("run: {type: lua, code: return}"), 3, "run takes Python and no other language"),
    (node("run: |", "  -- lua", "  return {}"), 4, "Lua and Prolog are not supported"),
    (EDGE + "  - {from: a, to: a, type: parallel}", 5, "Nodes run one at a time"),
]


def compiled(file):
    def find(target):
        module, _, name = target.partition(":")
        return getattr(importlib.import_module(module), name)

    return compile_workflow(Source(file), find)


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES, ids=[m[2] for m in MISTAKES])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_mistake_names_its_file_and_line(tmp_path, text, line, cause, newline):
    file = tmp_path / "flow.yaml"
    file.write_text(text, newline=newline)

    with pytest.raises(WorkflowError) as raised:
        compiled(file)

    assert str(raised.value).startswith(f"{file}, line {line}: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name: caf\xe9", "Not UTF-8"),
        (b"#" * 1_000_001, "larger than 1,000,000 bytes"),
        (b"state: " + b"[" * 500 + b"]" * 500, "nested at most"),
        (b"nodes: [" + b"{name: a, run: pass}," * 501 + b"]", "at most 500 nodes"),
    ],
    ids=["latin-1", "size", "depth", "nodes"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, content, cause):
    (tmp_path / "flow.yaml").write_bytes(content)

    with pytest.raises(WorkflowError, match=cause):
        compiled(tmp_path / "flow.yaml")


def test_a_broken_workflow_runs_nothing_and_is_reported_to_the_pages(workflow, tmp_path):
    text = dedent(f"""
        nodes:
          - {{name: first, run: "open('{tmp_path}/ran', 'w')"}}
          - {{name: second, run: return (}}
    """)

    with pytest.raises(LoadError):
        workflow(text)

    assert "flow.yaml, line 3: Not valid Python" in Agent.objects.get().load_error
    assert not (tmp_path / "ran").exists()
