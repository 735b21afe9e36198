"""The replay against the gate itself: the same policy must give the same tiers."""

import json
from datetime import timedelta
from importlib.resources import files
from random import Random

import time_machine
from django.core.management import call_command
from django.utils import timezone
from langchain.agents.middleware import HumanInTheLoopMiddleware

from agents.examples.history.simulation import simulate_history
from approvals.core.actions import counting, external_actions
from approvals.core.policies import active_policy
from approvals.core.reviews.deadlines import pass_deadlines
from approvals.core.reviews.decisions import Ballot, decide
from approvals.core.runs import control
from approvals.insights.backtest import export
from approvals.insights.backtest.stored import incidents_reopened, replay_stored
from approvals.insights.incidents import log
from approvals.models import Action, Incident, Review
from approvals.policy.policy_file import load_policy
from tests.agents.kit import HELLO, agent_calling
from tests.approvals.policy.lab import Lab
from tests.support.desk import user

POLICY = """
session_spend_cap: 1
spot_check_rate: 0
autonomy: {standard_runs: 2, standard_rate: 0.7, limited_impact_approvals: 2}
review: {remind_after: 1h, escalate_after: 2h, expire_after: 30h}
tools:
  search: {cost: args.amount, reversibility: reversible, impact: internal, confidence: args.sure}
  tag: {reversibility: reversible, impact: limited, confidence: args.sure}
  refund: {cost: args.amount}
rules:
  - {name: tiny, when: 'tool == "refund" && args.amount <= 20', then: auto, exempt: true,
     cap: {per: on_behalf_of, total: 50, within: 2d}}
  - {name: small, when: 'tool == "refund" && args.amount <= 60', then: quick, exempt: true,
     cap: {per: on_behalf_of, total: 100, within: 3d}}
  - {name: never, when: 'tool == "refund" && args.amount > 500', then: deny}
"""
MUST_BE_MET = (
    *("level is", "has run alone", "approved unedited", "person edited"),
    *("Over the cap", "unapproved spend", "forbids"),
)
AMOUNTS = {"search": [0.4, 0.7], "tag": [0], "refund": [20, 20, 45, 60, 900]}


class Days:
    """Calls, decisions, edits, pins and incidents, in a random order."""

    def __init__(self, dice, clock):
        self.dice, self.clock = dice, clock
        self.apps, self.admin = [user("app", "agent"), user("b", "agent")], user("boss", "admin")

    def pass_one_event(self):
        events = [self.call, self.decide, self.wait, self.cancel, self.pin, self.incident]
        self.dice.choices(events, [60, 40, 6, 4, 1, 2])[0]()
        self.clock.shift(timedelta(seconds=1))

    def args(self, tool):
        return {"amount": self.dice.choice(AMOUNTS[tool]), "sure": self.dice.choice([1, 1, 0.7])}

    def call(self):
        tool, app = self.dice.choice([*AMOUNTS]), self.dice.choices(self.apps, [9, 1])[0]
        person, session = self.dice.choice(["ana", "Ana", "ben", ""]), str(self.dice.randrange(3))
        call = external_actions.Submission("shop", tool, self.args(tool), session, person)
        action = external_actions.submit(app, call)
        if action.tier == "auto" and self.dice.random() < 0.8:
            external_actions.report(action.pk, app, succeeded=True, result="done")

    def decide(self):
        if reviews := list(Review.objects.open()):
            review, luck = self.dice.choice(reviews), self.dice.random()
            edit = self.args(review.tool) if 0.1 < luck < 0.3 else None
            if not edit or edit["amount"] < 500:
                verdict = "reject" if luck <= 0.1 else "approve"
                ballot = Ballot(verdict, review.version, "Because", edit, confirm=True)
                decide(review.pk, self.admin, ballot)

    def wait(self):
        self.clock.shift(timedelta(hours=self.dice.choice([3, 11, 26])))
        pass_deadlines()

    def cancel(self):
        if unstarted := list(Action.objects.filter(status__in=["pending", "approved"])):
            control.cancel_run(self.dice.choice(unstarted).run_id, self.admin)

    def pin(self):
        level = self.dice.choice(["", "supervised", "autonomous"])
        counting.pin(counting.trust_for(self.apps[0], "ben"), level, self.admin)

    def incident(self):
        findings = log.Findings("It went wrong")
        if found := Incident.objects.open().first():
            log.update_incident(found.pk, self.admin, findings, "resolved", found.version)
        elif last := Action.objects.last():
            log.open_incident(self.admin, findings, last)


def stored_and_replayed():
    policy = active_policy()
    replayed = [o.after for o in replay_stored(policy, policy)]
    stored = Action.objects.order_by("created_at", "id")
    return [a.tier for a in stored], [assessment.tier for assessment in replayed]


def test_a_random_history_replays_to_its_own_tiers_stored_or_exported(
    desk, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(export, "BATCH", 40)
    with time_machine.travel(timezone.now()) as clock:
        days = Days(Random(1), clock)
        for _ in range(2):  # a new version resets habits
            desk.publish(POLICY)
            for _ in range(130):
                days.pass_one_event()
        stored, replayed = stored_and_replayed()
        call_command("history", "export")

    assert replayed == stored
    reasons = " ".join(" ".join(a.assessment.reasons) for a in Action.objects.all())
    assert [reason for reason in MUST_BE_MET if reason not in reasons] == []
    (exported := tmp_path / "history.jsonl").write_text(capsys.readouterr().out)
    call_command("backtest", exported, "--scores", scores := tmp_path / "scores.jsonl")
    assert [json.loads(text)["tier"] for text in scores.read_text().splitlines()] == stored


def test_patterns_and_edits_through_the_runner_replay_to_their_own_tiers(desk):
    lab = Lab(desk)
    for label in ("a", "b", None, None, None):
        edit = {"args": {"label": label, "sure": 1}} if label == "b" else {}
        lab.decide(lab.call("tag_ticket", "ana"), **edit)
    desk.publish("autonomy: {standard_runs: 40}")
    lab.decide(lab.call("search", "ana", price=0.5))
    assert lab.call("search", "ana", price=0.5).basis == "pattern"
    lab.decide(lab.call("search", price=0.5), args={"price": 50, "sure": 1})

    stored, replayed = stored_and_replayed()
    assert replayed == stored == ["quick"] * 6 + ["auto", "full"]


def test_the_demo_history_replays_to_its_own_tiers(db, settings):
    settings.HITL_STARTING_POLICY = files("agents.examples") / "policy.yaml"
    simulate_history(["support_desk", "research", "purchasing"])
    stored, replayed = stored_and_replayed()
    assert replayed == stored
    assert {*stored} >= {"auto", "quick", "full"}


def test_a_graphs_own_approval_can_pass_only_under_policy_decides(desk):
    def tag(label: str) -> str:
        """Tag it."""

    facts = "tools: {tag: {reversibility: reversible, impact: internal}}\n"
    desk.publish(facts)
    asking = [HumanInTheLoopMiddleware({"tag": True})]
    run = desk.start(agent_calling([tag], [("tag", {"label": "a"})], middleware=asking), HELLO)
    desk.decide(desk.review(run), "reject", reason="No")
    incident = log.open_incident(user("lead"), log.Findings("Wrong"), Action.objects.get())
    deciding = load_policy(facts + "agents: {agent: {policy_decides: true}}")

    (outcome,) = replay_stored(active_policy(), deciding)

    assert (outcome.before.tier, outcome.after.tier) == ("quick", "auto")
    assert incidents_reopened(deciding) == ([incident], [])
    assert Action.objects.get().floored
