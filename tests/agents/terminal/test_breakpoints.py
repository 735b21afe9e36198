import json
import os
import pwd
import shutil
from datetime import timedelta
from typing import TypedDict

import pytest
from django.utils import timezone
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, field_validator

from approvals.core.runs.steps import state_at
from approvals.models import AuditEvent, Decision, Review, Run

ME = f"{pwd.getpwuid(os.getuid()).pw_name}@terminal"


def state():
    return state_at(Run.objects.get())


def pauses():
    return [review.prompt for review in Review.objects.all()]


def test_continuing_is_audited_under_the_system_user(hitl, triage, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone-else")

    done = hitl("run", triage, typed=["", "what?", " C "])

    assert done.code == 0
    assert "Paused after sort" in done.text
    assert '"team": "billing"' in done.err
    assert "Type one of: continue, update, abort." in done.err
    assert "Filed in the billing queue" in done.out
    assert AuditEvent.objects.get(kind="decision.made").actor == ME


def test_a_bad_update_is_explained_and_asked_for_again(hitl, triage):
    typed = ["u", "{urgent", "[1]", '{"urgent": "yes"}', "u", "", "update", '{"urgent": true}']

    done = hitl("run", triage, typed=typed)

    assert "Not valid JSON" in done.err
    assert "not a JSON object" in done.err
    assert "state.urgent: Must be true or false" in done.err
    assert (done.code, state()["outcome"]) == (0, "Escalated to the billing lead (simulated).")


def test_pasted_json_may_span_lines(hitl, triage):
    hitl(
        "run",
        triage,
        typed=["u", *json.dumps({"team": "vip", "a": {"b": 1}}, indent=2).split("\n")],
    )

    assert (state()["team"], state()["a"]) == ("vip", {"b": 1})


def test_aborting_cancels_the_run(hitl, triage):
    done = hitl("run", triage, typed=["a"])

    assert (done.code, Run.objects.get().status) == (1, "cancelled")
    assert "outcome" not in state()


@pytest.mark.parametrize(
    "how",
    [{"piped": "c\n"}, {"typed": []}, {"typed": ["u"]}, {"typed": [], "stays_open": True}],
    ids=["no terminal", "end of input", "end of input at the update", "timeout"],
)
def test_with_nobody_to_answer_the_run_parks_and_can_be_resumed(hitl, triage, settings, how):
    settings.HITL_BASE_URL = "https://review.example.com"

    done = hitl("run", triage, "--input-timeout", 0.05 if "stays_open" in how else 0, **how)

    run, review = Run.objects.get(), Review.objects.open().get()
    assert (done.code, run.status) == (3, "waiting")
    assert f"Run {run.pk} is parked." in done.out
    assert f"https://review.example.com/reviews/{review.pk}/" in done.out
    assert hitl("resume", run.pk).code == 3
    assert hitl("resume", f" {run.short_id.upper()}", typed=["c"]).code == 0


def test_resume_with_input_updates_and_continues(hitl, triage, write):
    hitl("run", triage, "--input", '{"ticket": "My parcel is late"}')
    edit = write('\ufeff{"urgent": true}\r\n', "edit.json")

    done = hitl("resume", Run.objects.get().pk, "--input", f"@{edit}")

    assert (done.code, state()["outcome"]) == (0, "Escalated to the delivery lead (simulated).")


def test_input_that_does_not_fit_leaves_the_run_parked(hitl, triage):
    hitl("run", triage)

    done = hitl("resume", Run.objects.get().pk, "--input", '{"urgent": "yes"}')

    assert (done.code, Run.objects.get().status) == (2, "waiting")
    assert "state.urgent" in done.err


def test_input_passes_one_breakpoint_and_no_more(hitl, triage):
    hitl("run", triage, "--interrupt-before", "file")

    assert hitl("resume", Run.objects.get().pk, "--input", "{}").code == 3
    assert Review.objects.open().get().prompt == "Paused before file"


def test_typed_beats_input_beats_checkpoint_beats_defaults(hitl, write):
    file = write("""
        state: {a: default, b: default, c: default, d: default}
        nodes: [{name: one, run: pass}, {name: two, run: pass}]
        config: {interrupt_after: all_nodes}
    """)
    hitl("run", file, "--input", '{"b": "stored", "c": "stored", "d": "stored"}')

    flag = '{"c": "input", "d": "input"}'
    hitl("resume", Run.objects.get().pk, "--input", flag, typed=["u", '{"d": "typed"}'])

    assert state() == {"a": "default", "b": "stored", "c": "input", "d": "typed"}


def test_flags_add_breakpoints_for_the_life_of_that_run_alone(hitl, triage, desk):
    hitl("run", triage, "--interrupt-before", "read, file", "--interrupt-after", "file")
    run = Run.objects.get()

    while run.status == "waiting":
        run = desk.decide(desk.review(run))

    expected = ["before read", "after sort", "before file", "after file"]
    assert pauses() == [f"Paused {where}" for where in expected]
    hitl("run", triage)
    assert Review.objects.open().get().prompt == "Paused after sort"


def test_all_nodes_steps_through_and_auto_continue_is_audited(hitl, triage):
    done = hitl("run", triage, "--interrupt-after", "all_nodes", "--auto-continue")

    assert done.code == 0
    assert pauses() == ["Paused after read", "Paused after sort", "Paused after file"]
    decisions = [(d.user.username, d.reason) for d in Decision.objects.all()]
    assert decisions == [(ME, "Passed by --auto-continue.")] * 3


def test_auto_continue_leaves_a_breakpoint_that_the_policy_gives_verdicts(hitl, triage, desk):
    desk.publish("agents: {triage: {breakpoint: {approve: {ok: true}, reject: {ok: false}}}}")

    assert hitl("run", triage, "--auto-continue").code == 3
    assert hitl("resume", Run.objects.get().pk, typed=["r", "Wrong team"]).code == 0
    assert state()["ok"] is False


class Count(TypedDict):
    n: int


def test_a_python_graph_takes_breakpoints_and_updates_too(hitl, desk):
    builder = StateGraph(Count).add_node("double", lambda state: {"n": state["n"] * 2})
    agent = desk.add_agent(builder.add_edge(START, "double"))

    flags = ["--input", '{"n": 1}', "--interrupt-before", "all_nodes"]
    done = hitl("run", agent, *flags, typed=["u", '{"n": 21}'])

    assert (done.code, state()) == (0, {"n": 42})


class Even(BaseModel):
    n: int = 0

    @field_validator("n")
    @classmethod
    def is_even(cls, n):
        if n % 2:
            raise ValueError("n must be even")
        return n


def test_auto_continue_does_not_drop_an_update_that_the_graph_refused(hitl, desk):
    builder = StateGraph(Even).add_node("idle", lambda state: {}).add_edge(START, "idle")
    hitl("run", desk.add_agent(builder), "--interrupt-before", "idle")

    done = hitl("resume", Run.objects.get().pk, "--input", '{"n": 1}', "--auto-continue")

    assert done.code == 3
    assert "n must be even" in done.err


def test_a_moved_workflow_is_found_again_and_a_wrong_one_is_refused(hitl, triage, write, tmp_path):
    hitl("run", shutil.copy(triage, "first.yaml"))
    run = Run.objects.get()
    (tmp_path / "first.yaml").rename("moved.yaml")
    other = write("nodes: [{name: unrelated, run: pass}]")

    lost = hitl("resume", run.pk, "--auto-continue")
    wrong = hitl("resume", run.pk, "--auto-continue", "--workflow", other)
    found = hitl("resume", run.pk, "--auto-continue", "--workflow", "moved.yaml")

    assert (lost.code, wrong.code, found.code) == (2, 2, 0)
    assert "first.yaml: No such file" in lost.err
    assert "paused at the node 'sort'" in wrong.err


def test_a_review_past_its_deadline_expires_though_no_server_runs(hitl, triage):
    hitl("run", triage)
    Review.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    done = hitl("resume", Run.objects.get().pk, "--auto-continue")

    assert (done.code, Review.objects.get().status) == (1, "expired")
