import json

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals.core.policies import active_version
from approvals.core.runs import control
from approvals.insights.incidents import log
from approvals.models import Run
from approvals.values.secrets import MASK
from tests.approvals.insights.backtest.logs import as_file, line, refunds
from tests.approvals.policy.lab import REFUND_RULES, Lab
from tests.support.desk import user
from tests.support.work import refund

pytestmark = pytest.mark.django_db
RISKY = """
tools:
  look_up: {reversibility: reversible, impact: internal}
  refund: {reversibility: reversible, impact: internal}
rules: [{name: risky, when: 'tool == "refund" && learned_risk > 0.4', then: quick}]
"""


@pytest.fixture
def hitl(tmp_path, capsys, monkeypatch):
    """`hitl("backtest a.jsonl", {"a.jsonl": lines})`, in a folder of its own."""

    def run(command, files=None):
        for name, content in (files or {}).items():
            data = content.encode() if isinstance(content, str) else as_file(content)
            (tmp_path / name).write_bytes(data)
        call_command(*command.split())
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def lines_in(text):
    return [json.loads(row) for row in text.splitlines()]


def test_no_history_is_explained(hitl):
    assert "no actions to replay" in hitl("backtest").out
    assert json.loads(hitl("backtest empty --json", {"empty": ""}).out)["actions"] == 0


def test_a_policy_is_tried_on_stored_history_and_not_published(hitl, desk):
    lab = Lab(desk)
    lab.decide(lab.call("refund", amount=40), "reject", reason="Twice \x1b[2J")
    lab.decide(lab.call("refund", amount=60))

    said = hitl("backtest --policy p", {"p": REFUND_RULES}).out

    assert said.startswith("1 of 1 actions that were rejected would pass unreviewed (in force: 0).")
    assert "refund, $40.00 (rejected: Twice ⟨U+001B⟩[2J)" in said
    assert json.loads(hitl("backtest --policy p --json").out)["after"]["money_unreviewed"] == 100
    assert active_version().number == 1


def test_scores_follow_the_lines_and_a_rule_can_use_them(hitl, tmp_path):
    files = {"old": refunds(200), "new": list(refunds(40, seed=1)), "p": RISKY}
    hitl("backtest new --learn-from old --policy p --scores out", files)

    scores = lines_in((tmp_path / "out").read_text())
    assert [score["run"] for score in scores] == [fields["run"] for fields in files["new"]]
    assert all(0 <= score["learned_risk"] <= 1 for score in scores)
    assert [score["tier"] == "quick" for score in scores[1::2]] == [
        look_up["model"] == "hasty" for look_up in files["new"][::2]
    ]


def test_without_a_model_a_rule_on_learned_risk_asks_for_a_full_review(hitl, tmp_path):
    said = hitl("backtest new --policy p --scores out", {"new": refunds(1), "p": RISKY}).out
    assert "there is no learned risk" in said
    assert lines_in((tmp_path / "out").read_text())[1] == {
        "run": "r0-0",
        "tool": "refund",
        "tier": "full",
    }


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bad --scores out", "Line 2: run is required"),
        ("good --learn-from bad", "bad is not a valid history"),
        ("good --learn-from good --scores out", "So far 3 are judged"),
        ("good --scores good", "would overwrite good"),
        ("good --scores nowhere/out", "a folder that exists"),
        ("missing", "missing cannot be read"),
        ("good --policy good", "good was refused"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_earlier_scores(hitl, tmp_path, command, cause):
    files = {"good": refunds(3), "bad": [line(), line(run=None)], "out": "earlier"}
    with pytest.raises(CommandError, match=cause):
        hitl(f"backtest {command}", files)
    assert (tmp_path / "out").read_text() == "earlier"


def test_an_export_has_the_conversation_the_edit_and_the_rating(hitl, desk, waiting):
    said = [{"role": "user", "content": "Refund me"}]
    review = waiting(refund() | {"messages": said}, on_behalf_of="ana")
    run = desk.decide(review, args=refund(200)["args"], reason="Less postage")
    control.rate_run(run.pk, user("reviewer"), 4)

    (exported,) = lines_in(hitl("history export").out)

    assert exported == exported | {
        "run": str(run.pk),
        "on_behalf_of": "ana",
        "args": refund()["args"],
        "edited_args": refund(200)["args"],
        "facts": {**exported["facts"], "cost": "args.amount"},
        "messages": said,
        "result": "refunded 200",
        "verdict": "approved",
        "reason": "Less postage",
        "rating": 4,
        "policy_version": 1,
    }


def test_an_export_masks_secrets_and_leaves_out_pruned_runs(hitl, desk):
    lab = Lab(desk)
    lab.decide(lab.call("refund", amount=40, card="4111-2222", note="to 4111-2222"))
    exported = hitl("history export").out
    assert "4111-2222" not in exported
    assert lines_in(exported)[0]["result"] == f"Refunded to {MASK}"

    Run.objects.update(pruned_at=timezone.now())
    assert hitl("history export").out == ""


@pytest.fixture
def incident(desk):
    action = Lab(desk).call("refund", amount=40)
    return log.open_incident(user("reviewer"), log.Findings("Paid twice"), action)


def test_an_import_warns_of_an_incident_that_it_lets_through(hitl, incident):
    assert "incident" not in hitl("policy import p", {"p": "{}"}).err
    warned = hitl("policy import p", {"p": REFUND_RULES}).err
    assert f"incident {incident.pk} run again with no review. Refund · $40.00: Paid twice" in warned


def test_at_a_terminal_such_an_import_waits_for_a_yes(hitl, incident, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.readline", lambda: "\n")
    with pytest.raises(CommandError, match="Nothing was published"):
        hitl("policy import p", {"p": REFUND_RULES})
    monkeypatch.setattr("sys.stdin.readline", lambda: "Y\n")
    assert "Published version 2" in hitl("policy import p").out
