from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from django.utils import timezone

from approvals.accounts.users import issue_token
from approvals.core import kill_switch
from approvals.models import Action, AuditEvent, Review, Run, Tool, Trust
from approvals.policy.validation import InvalidPolicy
from approvals.values.secrets import MASK
from tests.releases.client_of_0_1 import with_review
from tests.support.api import Api
from tests.support.desk import user
from tests.support.manual import examples
from tests.support.pages import open_page
from tests.support.waiting import wait_for
from tests.support.work import refund

POLICY = examples("elsewhere.md", "yaml")[0]
OTHER_TOOLS = """
  search: {cost: 0, reversibility: reversible, impact: internal}
  log_in: {secret: [password]}
"""


@pytest.fixture(autouse=True)
def _policy(desk):
    desk.publish(POLICY + OTHER_TOOLS)


class Submitted:
    def __init__(self, api, tool, args, **more):
        reply = api.post("/actions", {"agent": "billing", "tool": tool, "args": args, **more})
        assert reply.status_code == 201, reply.json()
        self.api, self.first = api, reply.json()
        self.path = f"/actions/{self.first['id']}"

    @property
    def review(self):
        return Review.objects.get(pk=self.first["review"])

    def now(self):
        return self.api.get(self.path).json()

    def claim(self):
        return self.api.post(f"{self.path}/claim")

    def report(self, status="succeeded", **more):
        return self.api.post(f"{self.path}/outcome", {"status": status, **more})


@pytest.fixture
def submit(app):
    def submit(tool="refund", args=None, **more):
        return Submitted(
            app, tool, {"order": "O-1", "amount": 240} if args is None else args, **more
        )

    return submit


def test_a_safe_call_is_approved_at_once_and_needs_no_claim(submit):
    action = submit("search", {"q": "kettle"})

    assert (action.first["status"], action.first["review"]) == ("approved", None)
    assert action.report(result=["one"]).json()["status"] == "succeeded"
    assert Run.objects.get().status == "completed"


def test_a_risky_call_waits_and_is_claimed_once_with_its_edit(desk, submit):
    action = submit()
    assert (action.first["status"], action.claim().status_code) == ("pending", 409)

    desk.decide(action.review, args={"order": "O-1", "amount": 180}, reason="Only the lid.")

    assert action.now().items() >= {"status": "approved", "reason": "Only the lid."}.items()
    assert action.claim().json()["args"] == {"order": "O-1", "amount": 180}
    assert action.claim().json()["detail"] == "This action has already been claimed."


def test_of_six_pollers_one_gets_the_claim(submit, in_threads):
    action, pollers = submit("search", {}), [Api(user("app", "agent")) for _ in range(6)]

    statuses = in_threads(lambda api: api.post(f"{action.path}/claim").status_code, pollers)

    assert sorted(statuses) == [200, 409, 409, 409, 409, 409]


@pytest.mark.parametrize(
    ("verdict", "ballot", "status"),
    [("reject", {"reason": "No."}, "rejected"), ("answer", {"answer": "No."}, "answered")],
)
def test_a_call_that_was_not_approved_cannot_be_claimed_or_reported(
    desk, submit, verdict, ballot, status
):
    action = submit()

    assert desk.decide(action.review, verdict, **ballot).status == "completed"

    assert action.now().items() >= {"status": status, "reason": "No."}.items()
    assert (action.claim().status_code, action.report().status_code) == (409, 409)
    assert AuditEvent.objects.filter(kind="action.report_refused").exists()


def test_an_outcome_can_be_repeated_and_not_changed(submit):
    action = submit("search", {})

    replies = [action.report("failed", result="Timed out") for _ in range(2)] + [action.report()]

    assert [reply.status_code for reply in replies] == [200, 200, 409]
    assert action.now()["reason"] == "Timed out"


def test_the_caller_can_neither_state_nor_borrow_risk_facts(app, waiting, submit):
    waiting({"tool": "label", "args": {"text": "x"}})
    declared = Tool.objects.get(name="label").declared

    borrowed = submit("label", {"text": "x"}, agent="caller")
    stated = app.post("/actions", {"agent": "a", "tool": "b", "args": {}, "cost": 0})

    assert borrowed.review.tier == "full"
    assert Tool.objects.get(name="label").declared == declared
    assert list(stated.json()["errors"]) == ["cost"]


def test_an_edit_fits_the_policys_schema_and_without_one_is_any_object(submit, reviewer):
    refused = reviewer.decide(submit().review, args={"order": "O-1", "amount": 0})
    free = reviewer.decide(submit("other", {"a": 1}).review, args={"b": [2]})

    assert refused.json()["errors"] == {"args.amount": "Must be more than 0."}
    assert (free.json()["status"], free.json()["args"]) == ("approved", {"b": [2]})


def test_a_schema_that_is_not_one_is_refused(desk):
    with pytest.raises(InvalidPolicy, match="not a JSON Schema: type"):
        desk.publish("tools: {refund: {args_schema: {type: money}}}")


def test_under_the_kill_switch_nothing_reads_as_approved(submit):
    earlier, boss = submit("search", {}), user("boss", "admin")
    switch = kill_switch.engage(boss)
    later = submit("search", {})

    assert [later.first["status"], earlier.now()["status"]] == ["pending", "pending"]
    assert "kill switch" in later.claim().json()["detail"]
    kill_switch.release(switch, boss)
    assert later.claim().status_code == 200


@pytest.mark.parametrize(("stopped", "named"), [("billing", "Billing"), ("STRASSE", "straße")])
def test_a_switch_in_another_letter_case_keeps_holding(submit, monkeypatch, stopped, named):
    monkeypatch.setattr(kill_switch, "AT_ONCE", 1)
    boss = user("boss", "admin")
    own, general = kill_switch.engage(boss, agent=stopped), kill_switch.engage(boss)
    for agent in (named, named, "research"):
        submit("search", {}, agent=agent).claim()
    held = Action.objects.filter(held=True).values_list("agent", flat=True)

    kill_switch.release(general, boss)
    kill_switch.wake_freed_actions()
    assert list(held.all()) == [named, named]

    kill_switch.release(own, boss)
    kill_switch.wake_freed_actions()
    assert list(held.all()) == []


def test_a_later_deny_rule_stops_an_approved_call(desk, submit):
    polled, claimed = submit("search", {}), submit("search", {})

    desk.publish("rules: [{name: never, when: 'true', then: deny}]")

    assert (polled.now()["status"], claimed.claim().status_code) == ("denied", 409)
    assert set(Action.objects.values_list("status", "run__status")) == {("denied", "completed")}


def test_a_sessions_spend_is_capped_for_each_account_apart(desk, submit):
    desk.publish(
        "{thresholds: {auto_below: 0.7, full_above: 0.9},"
        " tools: {look: {cost: 2, reversibility: reversible, impact: internal}}}"
    )

    ours = [submit("look", {}, session="s").first["status"] for _ in range(3)]
    theirs = Submitted(Api(user("other", "agent")), "look", {}, session="s").first["status"]

    assert (ours, theirs) == (["approved", "approved", "pending"], "approved")


def test_a_session_counts_as_one_completed_run(submit):
    for session in ("one", "one", "two"):
        submit("search", {}, session=session, on_behalf_of="x").report()

    assert Trust.objects.get().completed_runs == 2


def test_a_claim_that_is_never_reported_goes_to_a_person(desk, submit, time_machine):
    action = submit("search", {})
    action.claim()
    run = Run.objects.get()

    assert timedelta(minutes=59) < run.due_at - timezone.now() <= timedelta(hours=1)
    time_machine.move_to(run.due_at)  # when the sweep sends a worker
    assert desk.review(desk.work(run)).kind == "unknown_outcome"

    assert action.report().json()["status"] == "succeeded"
    assert not Review.objects.open().exists()


def test_secrets_are_masked_except_in_the_claim(desk, submit):
    action = submit("log_in", {"password": "hunter2!"}, context="It is hunter2!")
    page = open_page(action.review)
    desk.decide(action.review)

    assert b"hunter2" not in page.response.content
    assert action.now()["args"] == {"password": MASK}
    assert action.claim().json()["args"] == {"password": "hunter2!"}


def test_reviewers_see_the_context_and_cannot_edit_it(submit):
    chat = {"messages": [{"role": "user", "content": "It leaks."}]}

    page = open_page(submit(context=chat).review)

    assert "It leaks." in page.text_of(".transcript")
    assert "Edit the state" not in page.text


def test_a_workers_action_cannot_be_claimed_over_http(desk, waiting, app):
    review = waiting(refund())

    assert app.post(f"/actions/{review.action_id}/claim").status_code == 403


def test_an_idempotency_key_makes_one_action_and_fits_one_body(app):
    body, key = {"agent": "a", "tool": "refund", "args": {}}, {"Idempotency-Key": "k"}

    statuses = [
        app.post("/actions", b, **key).status_code for b in (body, body, body | {"tool": "x"})
    ]

    assert (statuses, Action.objects.count()) == ([201, 201, 409], 1)


def test_the_client_of_0_1_runs_the_edited_call_once(desk, live_server):
    def refund(order, amount):
        paid.append(amount)
        return "done"

    paid = []
    headers = {"Authorization": f"Bearer {issue_token(user('app', 'agent'), 'test')}"}
    api = httpx.Client(base_url=f"{live_server.url}/api/v1", headers=headers, trust_env=False)
    with api, ThreadPoolExecutor() as pool:
        calling = pool.submit(with_review, api, refund, order="O-1", amount=240)
        desk.decide(wait_for(Review.objects.first), args={"order": "O-1", "amount": 180})

    assert (calling.result(), paid, Action.objects.get().status) == ("done", [180], "succeeded")


def test_context_beside_a_conversation_is_in_plain_sight(desk):
    context = {"messages": [{"role": "user", "content": "Clean up."}], "cwd": "/srv/shop"}
    call = {"agent": "coder", "tool": "Bash", "args": {"command": "rm -r build"}}
    Api(user("app", "agent")).post("/actions", call | {"context": context})

    shown = open_page(Review.objects.get()).text_of("#state-diff[open]")

    assert "/srv/shop" in shown
    assert "Clean up." not in shown
