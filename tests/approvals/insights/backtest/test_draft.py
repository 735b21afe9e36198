from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from approvals.core import drafts
from approvals.core.policies import active_version
from approvals.insights import analyses
from approvals.insights.backtest import stored
from approvals.insights.incidents import log
from approvals.models import Analysis
from approvals.policy.entries import entries_of
from approvals.policy.policy_file import load_policy
from hitl_site.worker.jobs import analyse
from tests.approvals.policy.lab import REFUND_RULES, Lab
from tests.support.desk import user
from tests.support.pages import open_page


def draft(policy):
    seen = drafts.current_draft().entries
    drafts.edit(user("admin", "admin"), seen, entries_of(load_policy(policy)))


def page(path="policy/draft/"):
    return open_page(f"/admin/{path}", user("admin", "admin"))


def report(action):
    return log.open_incident(user("reviewer"), log.Findings("Paid <b>twice"), action)


@pytest.fixture
def rejected(desk):
    """A rejected refund, and a draft that would let it through."""
    lab = Lab(desk)
    lab.decide(action := lab.call("refund", amount=40), "reject")
    draft(REFUND_RULES)
    return action


def test_with_no_history_the_draft_says_so(db):
    draft("session_spend_cap: 9")
    assert "no actions to replay" in page().text_of("#backtest")


def test_the_page_polls_until_a_worker_has_replayed_the_draft(rejected):
    section = page().html.find(id="backtest")
    assert section.progress

    analyse("backtest")

    done = page(section["hx-get"].removeprefix("/admin/"))
    assert "1 of 1 actions that were rejected would pass unreviewed (in force: 0)" in done.text
    assert "Not this one" in done.text_of(".misses")
    assert not done.html.find(id="backtest").has_attr("hx-get")


def test_a_changed_draft_stops_the_old_backtest_and_gets_its_own(rejected):
    polled = page().html.find(id="backtest")["hx-get"]
    old = analyses.claim("backtest")
    draft(REFUND_RULES.replace("<= 100", "<= 10"))
    page()

    with pytest.raises(analyses.Superseded):
        stored.run_backtest(old)
    analyse("backtest")

    assert "0 of 1 actions that were rejected" in page().text
    assert "Reload it" in page(polled.removeprefix("/admin/")).text


def test_a_silent_worker_is_replaced_and_can_no_longer_write(rejected):
    page()
    silent = analyses.claim("backtest")
    assert analyses.claim("backtest") is None

    with time_machine.travel(timezone.now() + timedelta(seconds=31)):
        analyse("backtest")

    assert Analysis.objects.get().result["report"]["actions"] == 1
    with pytest.raises(analyses.Superseded):
        silent.end(error="Late")


def test_work_that_keeps_killing_its_worker_is_given_up_and_can_be_asked_for_again(rejected):
    page()
    with time_machine.travel(timezone.now()) as clock:
        while analyses.claim("backtest"):
            clock.shift(timedelta(seconds=31))
        failed = page()
        assert "Its worker stopped 3 times" in failed.text

        again = failed.press("Replay again", {"comment": "Fewer reviews"})
        analyse("backtest")

    assert again.field("comment") == "Fewer reviews"
    assert "Replayed 1 action" in page().text
    assert active_version().number == 1


def test_a_missing_worker_is_pointed_out(rejected):
    page()
    with time_machine.travel(timezone.now() + timedelta(seconds=20)):
        assert "No worker has taken this up" in page().text


def test_an_incident_is_named_before_and_after_the_replay_and_can_be_overruled(rejected):
    warning = f"{report(rejected)}, Refund · $40.00: Paid <b>twice"
    assert warning in page().text
    analyse("backtest")
    assert warning in page().text

    assert "Published version 2" in page().press("Publish as").text


def test_an_incident_opened_meanwhile_stops_the_first_try_to_publish(rejected):
    opened = page()
    analyse("backtest")
    incident = report(rejected)

    refused = opened.press("Publish as", {"comment": "Fewer reviews"})

    assert active_version().number == 1
    assert str(incident) in refused.text_of("#backtest")
    assert refused.field("comment") == "Fewer reviews"


def test_a_dismissed_incident_is_no_warning(rejected):
    incident, findings = report(rejected), log.Findings("It was right")
    log.update_incident(incident.pk, user("reviewer"), findings, "dismissed", 1)
    assert "run again" not in page().text


def test_a_rollback_names_the_incident_first(rejected, desk):
    desk.publish(REFUND_RULES)
    desk.publish("{}")
    incident = report(rejected)

    refused = page("approvals/policyversion/").client.post(
        "/admin/approvals/policyversion/2/roll-back-from/3/"
    )
    assert active_version().number == 3

    warned = page(refused.url.removeprefix("/admin/"))
    assert str(incident) in warned.text
    assert "Rolled back to version 2" in warned.press("Roll back").text
