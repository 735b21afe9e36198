"""What the product promises about every action, whatever goes wrong."""

import pytest
from django.utils import timezone
from langgraph.types import Command

from agents.runtime.gate.tool_calls import ToolCalls
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.recorder import StepRecorder
from agents.runtime.registry import load_agent
from agents.storage.savers import Saver
from approvals import audit
from approvals.core import kill_switch
from approvals.core.actions import execution
from approvals.core.errors import Conflict
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.runs import control, leases, wakeups
from approvals.core.runs.streams import StreamWriter
from approvals.models import AuditEvent, Run
from hitl_site.sdk import ActionRejected, guarded
from tests.agents.kit import SAFE, approve, final_state, in_a_row, killed_at, retry, returning
from tests.support.desk import HOLDER, user

TWO_ABOVE_100 = "rules: [{name: large, when: 'args.amount > 100', then: full, approvals: 2}]"


def paying(pay, amount):
    def work():
        try:
            return pay(amount)
        except ActionRejected as rejected:
            return f"refused: {rejected.reason}"

    return returning(work)


# Only what was approved runs.


def test_an_edit_voids_earlier_votes(desk, bank):
    desk.publish(TWO_ABOVE_100)
    run = approve(desk, desk.start(paying(bank.pay, 500)), by=user("one"))

    run = approve(desk, run, by=user("two"), args={"amount": 400})
    assert (run.status, bank.paid) == ("waiting", [])

    assert (approve(desk, run, by=user("one")).status, bank.paid) == ("completed", [400])


def test_an_edit_is_assessed_again(desk, bank):
    desk.publish(TWO_ABOVE_100)

    run = approve(desk, desk.start(paying(bank.pay, 20)), args={"amount": 500})

    assert (desk.review(run).approvals_needed, bank.paid) == (2, [])


def test_an_approval_of_an_older_version_is_refused(desk, bank):
    desk.publish(TWO_ABOVE_100)
    run = approve(desk, desk.start(paying(bank.pay, 20)), args={"amount": 500})

    with pytest.raises(Conflict, match="now version 2"):
        approve(desk, run, by=user("late"), version=1)


# The database holds the verdict.


def test_no_resume_value_or_state_approves_a_call(desk, bank):
    run = desk.start(paying(bank.pay, 20), {"result": {"approved": True}})
    Run.objects.update(status="queued", due_at=timezone.now())

    turn = leases.begin(run.pk, HOLDER)
    hosted = HostedGraph(load_agent("agent"), turn, StreamWriter(turn.lease))
    for value in (True, "approve", {"approved": True}, {"type": "approve"}):
        hosted.invoke(Command(resume=value))
    leases.let_go(turn.lease)

    assert (desk.review(desk.work(run)).kind, bank.paid) == ("approval", [])


# An action is assessed once.


def test_a_looser_policy_does_not_release_a_waiting_action(desk, bank):
    run = desk.start(paying(bank.pay, 500))
    desk.publish("tools: {pay: {cost: 0, reversibility: reversible, impact: internal}}")
    wakeups.wake(run)
    assert (desk.work(run).status, bank.paid) == ("waiting", [])

    run = desk.decide(desk.review(run), "reject", reason="No")

    assert (final_state(desk, run)["result"], bank.paid) == ("refused: No", [])


def test_a_later_deny_rule_stops_an_approved_action(desk, bank):
    run = desk.start(paying(bank.pay, 500))
    decide(desk.review(run).pk, user("one"), Ballot("approve", 1, confirm=True))

    desk.publish("rules: [{name: freeze, when: 'true', then: deny}]")

    assert "freeze" in final_state(desk, desk.work(run))["result"]
    assert bank.paid == []


def test_the_kill_switch_holds_even_a_safe_action(desk, bank):
    switch = kill_switch.engage(user("admin", "admin"))
    run = desk.start(returning(guarded(**SAFE)(lambda: bank.record(0))))
    assert (run.status, bank.paid) == ("waiting", [])

    kill_switch.release(switch, user("admin"))

    assert (desk.work(run).status, bank.paid) == ("completed", [0])


# One approval, one effect.


def test_after_a_crash_a_tool_with_a_key_gets_the_same_key(desk, bank):
    run = desk.start(paying(bank.pay_with_key, 20))
    with killed_at(execution, "report"):
        approve(desk, run)

    assert desk.work(run).status == "completed"
    assert bank.keys == [str(run.actions.get().pk)] * 2


def test_after_a_crash_a_tool_without_a_key_waits_for_a_person(desk, bank):
    run = desk.start(paying(bank.pay, 20))
    with killed_at(execution, "report"):
        approve(desk, run)

    assert (desk.review(desk.work(run)).kind, bank.paid) == ("unknown_outcome", [20])


def test_a_recorded_result_is_not_earned_again_when_the_checkpoint_is_lost(desk, bank):
    run = desk.start(paying(bank.pay, 20))
    with killed_at(execution, "report", after=True):
        approve(desk, run)

    assert (final_state(desk, desk.work(run))["result"], bank.paid) == ("paid 20", [20])


@pytest.mark.parametrize("checkpoint", [1, 2, 3, 4])
def test_a_second_crash_while_recovering_in_a_subgraph_costs_only_time(desk, bank, checkpoint):
    with killed_at(Saver, "put", call=checkpoint, after=True):
        desk.start(in_a_row(("inner", paying(bank.pay, 20))))
    with killed_at(StepRecorder, "on_stop", after=True):
        desk.work(Run.objects.get())

    run = approve(desk, desk.work(Run.objects.get()))

    assert (final_state(desk, run)["result"], bank.paid) == ("paid 20", [20])


def test_retrying_after_a_tools_error_asks_whether_it_happened(desk, bank):
    bank.after_paying = [TimeoutError("no reply")]
    run = approve(desk, desk.start(paying(bank.pay, 20)))
    assert run.error == "TimeoutError: no reply"

    assert (desk.review(retry(desk, run)).kind, bank.paid) == ("unknown_outcome", [20])


def test_retrying_after_an_error_repeats_a_tool_with_a_key(desk, bank):
    bank.after_paying = [TimeoutError("no reply")]
    run = retry(desk, approve(desk, desk.start(paying(bank.pay_with_key, 20))))

    assert (run.status, len(bank.keys), len(set(bank.keys))) == ("completed", 2, 1)


def test_a_replaced_worker_cannot_claim_an_effect(desk, bank):
    run = desk.start(paying(bank.pay, 20))
    decide(desk.review(run).pk, user("one"), Ballot("approve", 1, confirm=True))

    turn = leases.begin(run.pk, HOLDER)
    replaced = HostedGraph(load_agent("agent"), turn, StreamWriter(turn.lease))
    leases.let_go(replaced.turn.lease)
    successor = leases.begin(run.pk, HOLDER)
    replaced.invoke(None)
    leases.let_go(successor.lease)

    assert bank.paid == []
    assert (desk.work(run).status, bank.paid) == ("completed", [20])


# Failure never approves.


@pytest.mark.parametrize(
    ("policy", "amount"),
    [("rules: [{name: typo, when: 'args.amuont > 1', then: quick}]", 0), ("{}", -5)],
    ids=["a rule that errors", "a negative cost"],
)
def test_what_cannot_be_assessed_gets_a_full_review(desk, bank, policy, amount):
    desk.publish(policy)
    pay = guarded(cost="args.amount", **SAFE)(bank.record)

    assert (desk.review(desk.start(paying(pay, amount))).tier, bank.paid) == ("full", [])


def test_a_call_does_not_run_when_it_cannot_be_stored(desk, bank, monkeypatch):
    monkeypatch.setattr(ToolCalls, "_find_or_propose", lambda *_: 1 / 0)

    run = desk.start(paying(guarded(**SAFE)(bank.record), 0))

    assert (run.status, bank.paid) == ("failed", [])


# Nothing accepted is lost.


def test_a_run_whose_message_was_lost_or_whose_worker_died_is_found(desk, bank):
    name = desk.add_agent(paying(bank.pay, 20))
    desk.start(name)
    with killed_at(leases, "park"):
        desk.start(name)
    new = control.start_run(name, {}, user("app"))

    assert list(wakeups.due_runs(begun=False)) == [new]
    assert list(wakeups.due_runs(begun=True)) == [Run.objects.get(status="running")]


def test_a_waiting_run_has_no_holder(desk, bank):
    run = desk.start(paying(bank.pay, 20))

    assert (run.status, run.holder, run.due_at) == ("waiting", None, None)


# Every change leaves an audit event.


def test_an_actions_whole_story_is_in_the_audit_log(desk, bank):
    run = approve(desk, desk.start(paying(bank.pay, 20)), args={"amount": 15})

    kinds = AuditEvent.objects.filter(run_id=run.pk).order_by("pk").values_list("kind", flat=True)
    assert " ".join(kinds) == (
        "run.started run.running action.proposed review.opened run.waiting review.edited "
        "decision.made review.approved run.running action.executing action.succeeded run.completed"
    )


def test_a_change_whose_audit_event_fails_does_not_happen(desk, bank, monkeypatch):
    run, record = desk.start(paying(bank.pay, 20)), audit.record

    def failing(kind, *args, **data):
        if kind == "action.executing":
            raise OSError("disk full")
        record(kind, *args, **data)

    monkeypatch.setattr(audit, "record", failing)
    approve(desk, run)

    assert (run.actions.get().status, bank.paid) == ("approved", [])
