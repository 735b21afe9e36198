"""`hitl backtest --second-opinion`."""

import json
import threading

import pytest
from django.core.management import CommandError

from approvals.core.policies import active_policy
from approvals.insights.backtest import stored
from approvals.insights.second_opinion import backtesting
from approvals.policy.policy_file import load_policy
from tests.approvals.insights.backtest.logs import line
from tests.approvals.insights.backtest.test_commands import hitl, lines_in  # noqa: F401
from tests.support.model_server import saying
from tests.support.opinions import EXEMPTION, TOOLS, policy, read, submit

ASKING = "backtest h --policy p --second-opinion --scores out"


def history(runs):
    """The refunds of lost orders are rejected."""
    for run in range(runs):
        status, verdict = ("lost", "rejected") if run % 2 else ("delivered", "approved")
        said = [{"role": "user", "content": f"I am customer {run}"}]
        yield line("look_up", run=run, messages=said, result={"status": status})
        hindsight = {"result": "Too late to know", "verdict": verdict, "reason": "Hindsight"}
        yield line("refund", run=run, args={"amount": 20}, **hindsight)


@pytest.fixture
def reader(model, desk):
    model.reply = lambda asked: saying(0.9 if "lost" in asked["messages"][1]["content"] else 0.01)
    return model


def test_it_counts_asks_in_parallel_and_a_rerun_is_free(hitl, reader, tmp_path):  # noqa: F811
    together, answer = threading.Barrier(4, timeout=60), reader.reply
    reader.reply = lambda asked: (together.wait(), answer(asked))[1]

    said = hitl(ASKING, {"h": history(4), "p": policy(EXEMPTION)})

    assert said.err.startswith("4 actions would be held. Making 4 calls to openai:stand-in")
    assert "4,920 tokens used" in said.err
    assert "shop: 4 judged actions, with an AUROC of 1.00." in said.out
    scores = lines_in((tmp_path / "out").read_text())
    assert [(score["tier"], score["second_opinion"]) for score in scores[:4]] == [
        *[("auto", None), ("auto", 0.01), ("auto", None), ("full", 0.9)]
    ]
    sent = json.dumps(reader.requests)
    assert ("Too late" in sent, "Hindsight" in sent, sent.count("I am customer 1")) == (0, 0, 1)

    reader.reply = answer
    assert "Making 0 calls" in hitl(ASKING, {"p": policy(EXEMPTION, daily_limit=9)}).err
    assert lines_in((tmp_path / "out").read_text()) == scores
    assert "Making 4 calls" in hitl(ASKING, {"p": policy(procedure="Another.")}).err


def test_what_fails_or_is_past_the_limit_is_reviewed_and_asked_next_time(hitl, reader):  # noqa: F811
    answer, reader.reply = reader.reply, 503
    files = {"h": history(3), "p": policy(EXEMPTION, daily_limit=2)}
    report = json.loads(hitl(f"{ASKING} --json", files).out)
    assert report["after"]["reviews"] == 3
    assert "For 2 actions there is no second opinion, because the request" in str(report["notes"])
    assert "For 1 action there is no second opinion, because one backtest" in str(report["notes"])

    reader.reply = answer
    assert [hitl(ASKING).err.split()[6] for _ in range(3)] == ["2", "1", "0"]


def test_a_model_that_only_fails_is_not_asked_for_ever(hitl, reader, monkeypatch):  # noqa: F811
    monkeypatch.setattr(backtesting, "FAILURES_BEFORE_GIVING_UP", 2)
    reader.reply = 401
    said = hitl(ASKING, {"h": history(200), "p": policy()})
    assert ("the first 2 requests all failed" in said.out, len(reader.requests) < 200) == (1, 1)


def test_a_files_secrets_are_masked_even_before_they_are_used(hitl, reader):  # noqa: F811
    said = [{"role": "user", "content": "PIN 735911, card 4242424242424242"}]
    lines = [line("label", messages=said), line("refund", args={"amount": 20, "pin": "735911"})]
    hitl(ASKING, {"h": lines, "p": policy()})
    sent = json.dumps(reader.requests)
    assert (len(reader.requests), "735911" in sent, "42424242" in sent) == (2, False, False)


def test_a_files_sessions_are_read_as_live_ones_are(hitl, reader):  # noqa: F811
    said = [{"role": "customer", "content": "It is 735911"}]
    lines = [
        line("look_up", run=1, session="s", args={"pin": "735911"}, result="known before"),
        line("look_up", run=2, session="other", result="of another session"),
        line("label", run=3, session="s", messages=said),
    ]
    hitl(ASKING, {"h": lines, "p": policy()})
    words = ("known before", "of another session", "It is ", "735911")
    assert [word in reader.sent for word in words] == [True, False, True, False]


def test_it_needs_a_model_and_asks_none_without_the_flag(hitl, reader):  # noqa: F811
    with pytest.raises(CommandError, match=r"second_opinion\.model"):
        hitl(ASKING, {"h": history(1), "p": TOOLS})
    said = hitl("backtest h --policy p", {"p": policy(EXEMPTION)})
    assert ("a rule lacks its second opinion" in said.out, reader.requests) == (True, [])


def test_stored_history_uses_its_own_opinions_and_a_draft_gets_the_rest(hitl, reader, desk):  # noqa: F811
    desk.publish(TOOLS)
    submit(amount=10)
    desk.publish(policy())
    read(amount=20)

    def tiers(written):
        outcomes = stored.replay_stored(active_policy(), load_policy(written))
        return [outcome.after.tier for outcome in outcomes]

    assert tiers(policy(EXEMPTION)) == ["full", "auto"]
    assert "Making 1 call to" in hitl("backtest --second-opinion").err
    assert tiers(policy(EXEMPTION)) == ["auto", "auto"]
    assert tiers(policy(EXEMPTION, procedure="Another.")) == ["full", "full"]
