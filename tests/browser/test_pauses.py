"""The pages of calls that may repeat, tools that paused, and pauses in a graph's own words."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import faults_when_unfolded
from tests.support.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Path(__file__).parent / "pausing" / "langgraph.json"
    with Site(tmp_path_factory.mktemp("pausing"), HITL_AGENTS=project) as site:
        yield site.start()


@pytest.fixture
def reviewing(site, visit):
    """Starts a run, makes the given decisions, and opens its next review as an admin."""

    def start(agent, *decisions):
        run = site.start_run(agent, {})
        for decision in decisions:
            site.decide(site.wait_for_review(run), **decision).raise_for_status()
        page = visit(site, "admin")
        address = f"/reviews/{site.wait_for_review(run)['id']}/"
        page.goto(address)
        assert faults_when_unfolded(page) == []
        page.goto(address)
        return run, page

    return start


def press(page, name):
    page.wait_for_timeout(600)  # a button ignores presses just after it appears
    page.get_by_role("button", name=re.compile(f"^{name}")).click()


def result_of(site, run):
    return site.wait_for_run(run, "completed")["state"]["result"]


def test_saying_that_a_call_is_the_same(site, reviewing):
    run, page = reviewing("drifting", {})
    expect(page.get_by_role("button", name="Approve as a new call")).to_be_visible()

    press(page, "It is the same call")

    assert result_of(site, run).endswith("(draft 1)")


def test_declaring_a_tool_resumable(site, reviewing):
    run, page = reviewing("charging", {}, {"verdict": "answer", "answer": "no"})

    press(page, "Always let this tool start again")

    assert result_of(site, run) is None


def test_no_keeps_the_account(site, reviewing):
    run, page = reviewing("deleting")

    press(page, "No")

    assert result_of(site, run) == "kept"


def test_setting_a_questions_buttons(site, reviewing):
    run, page = reviewing("unclear")
    page.get_by_label("Label").first.fill("Close it")
    page.get_by_label("Value").first.fill('{"close": true}')

    press(page, "Save to the policy")
    press(page, "Close it")

    assert result_of(site, run) == {"close": True}


def test_sending_a_reason_as_a_response(site, reviewing):
    run, page = reviewing("inbox")
    page.locator("#reject summary").click()
    page.get_by_label("Reason, for the record").fill("Phone her")

    press(page, "Send it to the agent as a response")

    assert result_of(site, run) == [{"type": "response", "args": "Phone her"}]


def test_choosing_the_key_for_a_breakpoints_verdict(site, reviewing):
    run, page = reviewing("staged")
    page.get_by_label("The key that holds the verdict").select_option("approval_decision")
    page.get_by_label("Its value on approval").fill("approved")

    press(page, "Save to the policy")
    press(page, "Continue")

    assert result_of(site, run) == "approved"
