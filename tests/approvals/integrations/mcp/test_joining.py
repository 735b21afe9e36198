from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core import catalog, kill_switch
from approvals.core.actions.external_actions import Submission
from approvals.integrations.mcp import joining
from approvals.models import Action, GatewayCall, Review
from tests.support.api import Api
from tests.support.desk import user

HARMLESS = "tools: {files.read: {reversibility: reversible, impact: internal}}"


def later(**time):
    return time_machine.travel(timezone.now() + timedelta(**time))


def test_of_six_callers_at_once_one_runs_the_tool(desk, files):
    desk.publish(HARMLESS)
    user("app", "agent")

    with ThreadPoolExecutor(6) as callers:
        steps = sorted(step.next for step in callers.map(lambda _: files.call(), range(6)))

    assert steps == ["await_result"] * 5 + ["run"]


@pytest.mark.parametrize(("minutes", "then"), [(59, "deliver"), (61, "run")])
def test_an_undelivered_result_is_kept_for_an_hour(desk, files, minutes, then):
    desk.publish(HARMLESS)
    files.finish(files.call())
    joining.end_delivery(files.last, was_sent=False)

    with later(minutes=minutes):
        assert files.call().next == then


def test_a_call_that_nobody_asks_for_in_a_day_is_withdrawn(desk, files):
    files.call(n=1)
    files.call(n=2)
    with later(hours=23):
        files.call(n=2)

    with later(hours=25):
        joining.withdraw_abandoned_calls()

    assert [action.status for action in Action.objects.all()] == ["cancelled", "pending"]
    assert (Review.objects.open().count(), GatewayCall.objects.count()) == (1, 1)


def test_an_unknown_outcome_is_joined_for_as_long_as_it_is_unknown(desk, files):
    desk.publish(HARMLESS)
    joining.report_unknown(files.call().action, "It died.")

    with later(days=30):
        joining.withdraw_abandoned_calls()
        assert "Outcome unknown" in files.call().result["content"][0]["text"]


def test_the_kill_switch_and_a_later_policy_stop_an_approved_call(desk, files):
    files.call()
    desk.decide(Review.objects.get())
    switch = kill_switch.engage(user("boss", "admin"), agent="files")
    assert "held by the kill switch" in files.call().result["content"][0]["text"]

    kill_switch.release(switch, user("boss"))
    desk.publish("rules: [{name: closed, when: agent == 'files', then: deny}]")

    assert "The rule “closed” forbids it" in files.call().result["content"][0]["text"]
    assert Action.objects.get().attempts == 0


def test_an_approval_outlasts_a_dead_server_and_cannot_be_taken_through_the_api(desk, files):
    files.call()
    desk.decide(Review.objects.get())
    api, path = Api(user("app")), f"/actions/{Action.objects.get().pk}"

    assert joining.advance(files.last, None, may_run=True).next == "unreachable"
    assert api.post(f"{path}/claim").status_code == 403
    assert api.post(f"{path}/outcome", {"status": "succeeded"}).status_code == 403
    assert files.call().next == "run"


def test_only_the_gateway_gets_a_servers_facts_without_a_list_of_accounts(desk, files):
    desk.publish(HARMLESS)
    call = {"agent": "files", "tool": "read", "args": {}}

    assert files.call().next == "run"
    assert Api(user("app")).post("/actions", call).json()["status"] == "pending"


def texts_of(step):
    return " ".join(block["text"] for block in step.result["content"])


def test_the_model_hears_of_an_edit_though_the_outcome_was_lost(desk, files):
    files.call(path="a")
    desk.decide(Review.objects.get(), args={"path": "b"})
    unknown = joining.report_unknown(files.call(path="a").action, "It died.")
    desk.decide(Review.objects.open().get(), "answer", answer={"happened": True})

    for step in (unknown, files.call(path="a")):
        assert "A reviewer changed path from a to b" in texts_of(step)


def test_a_stop_after_an_unknown_outcome_is_told_for_an_hour(desk, files):
    desk.publish(HARMLESS)
    joining.report_unknown(files.call().action, "It died.")
    desk.decide(Review.objects.get(), "reject", reason="I will ring the bank.")

    assert texts_of(files.call()).endswith("Do not try again. Reason: I will ring the bank.")
    with later(minutes=61):
        assert files.call().next == "run"


def test_a_tool_named_like_another_servers_does_not_run_on_its_facts(desk, files):
    def call_at_odd():
        asked = Submission("odd", "files.read", {"n": Action.objects.count()})
        call = joining.ToolCall(user("app", "agent"), asked, "", "", timezone.now())
        return joining.advance(call, files.listed | {"name": "files.read"}, may_run=True).next

    desk.publish(HARMLESS)
    assert call_at_odd() == "wait"
    desk.publish(HARMLESS.replace("files.read", "odd.files.read"))
    assert call_at_odd() == "run"


def test_what_the_policy_says_of_a_graphs_tool_does_not_release_a_servers(desk, files):
    desk.publish(HARMLESS.replace("files.read", "read"))
    assert files.call(n=1).next == "run"

    catalog.note_agent("deep")
    catalog.note_tool("deep", "read", None, {"type": "object"})
    assert files.call(n=2).next == "wait"

    desk.publish(HARMLESS)
    assert files.call(n=3).next == "run"


def test_a_card_in_an_argument_that_nobody_declared_is_masked_and_still_sent(desk, files):
    desk.publish(HARMLESS)
    step = files.call(pay="4111 1111 1111 1111")
    assert (step.args, step.action.args) == (
        {"pay": "4111 1111 1111 1111"},
        {"pay": "••••••••1111"},
    )
