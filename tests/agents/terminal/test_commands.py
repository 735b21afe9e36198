import pytest

from approvals.core.runs.steps import state_at
from approvals.models import Run

HOSTILE = r"""
    nodes:
      - name: speak
        run: |
          text = "\x1b]0;title\x07\x1b[2J\x9b31m\r[bold red]hi[/]\u202e"
          print(text)
          return {"question": text, "choices": [text], text: text}
      - name: fail
        run: raise ValueError(state["question"])
    config: {interrupt_after: [speak]}
"""


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--stream", "-I"], "not allowed with"),
        (["--input", "{oops"], "Not valid JSON"),
        (["--input", '{"n": NaN}'], "not a finite number"),
        (["--input", "@missing.json"], "missing.json: No such file"),
        (["--input", "[1]"], "input: Must be an object"),
        (["--input", '{"urgent": "yes"}'], "input.urgent"),
        (["--interrupt-after", "srot"], "There is no node 'srot'. Did you mean sort?"),
        (["--interrupt-before", " , "], "at least one name"),
        (["--response-key", "a,b"], "only one name"),
        (["--input-timeout", "-1"], "number of seconds"),
        (["--input-timeout", "nan"], "number of seconds"),
        (["--display-format", "xml"], "invalid choice"),
    ],
)
def test_a_misused_flag_starts_nothing(hitl, triage, flags, cause):
    done = hitl("run", triage, *flags)

    assert (done.code, Run.objects.count()) == (2, 0)
    assert cause in done.err


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("shop.py:graph", "List a Python graph in langgraph.json"),
        ("nobody", "There is no agent named 'nobody'"),
        ("missing.yaml", "missing.yaml: No such file"),
        ("flow.yaml", "flow.yaml, line 3: Not valid Python"),
    ],
)
def test_what_cannot_be_loaded_starts_nothing(hitl, write, target, cause):
    write("nodes:\n  - name: a\n    run: return (")

    done = hitl("run", target)

    assert (done.code, Run.objects.count()) == (2, 0)
    assert cause in done.err


@pytest.mark.parametrize(
    ("given", "cause"),
    [("./checkpoints/sort_1.pkl", "A pickle is never opened"), ("abc", "There is no run 'abc'")],
)
def test_resume_lists_the_parked_runs_when_given_something_else(hitl, triage, given, cause):
    hitl("run", triage)

    done = hitl("resume", given, "--workflow", triage)

    assert done.code == 2
    assert cause in done.err
    assert str(Run.objects.get().pk) in done.err


def test_a_listed_agent_runs_under_one_name_whether_given_by_name_or_file(hitl, triage, settings):
    settings.HITL_EXAMPLES = True

    assert hitl("run", "triage").code == hitl("run", triage).code == 3
    assert [(run.agent, run.options) for run in Run.objects.all()] == [("triage", {})] * 2


def test_stream_prints_one_json_line_an_event(hitl, triage):
    events = hitl("run", triage, "--stream", "--auto-continue").events

    assert [event.get("node", event["type"]) for event in events] == [
        *("run", "read", "sort", "review", "decision", "file", "completed")
    ]
    assert events[-1]["state"] == events[-2]["state"] == state_at(Run.objects.get())


def test_a_node_may_use_standard_output_as_any_program_does(hitl, write):
    text = r"""
    nodes:
      - name: speak
        run: |
          import sys
          sys.stdout.reconfigure(line_buffering=True)
          print("é in", sys.stdout.encoding)
          sys.stdout.buffer.write(b"bytes \x1b[2J")
    """

    done = hitl("run", write(text))

    assert (done.code, "\x1b" in done.err) == (0, False)
    assert "é in utf-8\nbytes " in done.err


def test_stream_never_prompts(hitl, triage):
    done = hitl("run", triage, "--stream", typed=["c"])

    assert (done.code, done.events[-1]["type"]) == (3, "parked")
    assert done.events[-1]["reviews"][0]["kind"] == "breakpoint"


def test_resume_retries_a_failed_run_and_only_reports_an_ended_one(hitl, write):
    text = "nodes: [{name: a, run: 'print(\"ran a\")'}, {name: b, run: return 1 / 0, output: n}]"
    failed = hitl("run", write(text))
    write(text.replace("1 / 0", "1"))
    run = Run.objects.get()

    retried, again = hitl("resume", run.pk), hitl("resume", run.pk)

    assert (failed.code, retried.code, again.code) == (1, 0, 0)
    assert "line 1: The node b failed. ZeroDivisionError" in failed.err
    assert ["ran a" in done.err for done in (failed, retried, again)] == [True, False, False]
    assert "already completed" in again.err
    assert hitl("resume", run.pk, "--input", "{}").code == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["--auto-continue"],
        ["--auto-continue", "--stream"],
        ["-I"],
        ["-I", "--display-format", "raw"],
        ["-I", "--display-format", "json"],
    ],
    ids=" ".join,
)
def test_an_agents_text_stays_text(hitl, write, flags):
    done = hitl("run", write(HOSTILE), *flags, piped="1\n")

    assert done.code == 1
    assert "[bold red]hi[/]" in done.out
    assert not {*"\x1b\x07\x9b\r\u202e"} & {*done.text}
