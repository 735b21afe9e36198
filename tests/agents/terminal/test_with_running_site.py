"""A run goes back and forth between real terminals and a real browser, in both modes."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.agents.terminal.pseudo_terminal import Terminal
from tests.support.site import Site

CTRL_C = "\x03"
LONG_ANSWER = "The lid, é. " * 500 + "That is all."  # more than a terminal's own line holds


@pytest.fixture(scope="module")
def site(mode, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), mode, HITL_EXAMPLES=1) as site:
        site.env["HITL_BASE_URL"] = site.url
        yield site.start()


def test_a_run_parked_by_ctrl_c_is_finished_in_the_browser(site, visit):
    with Terminal(site, "run", "triage") as terminal:
        terminal.answer("[a]bort: ", CTRL_C)
        assert terminal.exit_code() == 3
    shown = terminal.shown.decode()
    assert "Traceback" not in shown

    page = visit(site)
    page.goto(re.search(r"Review: (\S+)", shown)[1])
    page.get_by_text("Edit the state").click()
    page.get_by_label("Team", exact=True).fill("accounts")
    # The preview moves the button, which then ignores a click for a moment.
    page.get_by_role("button", name="Continue with your changes").click()

    run = site.wait_for_run(re.search(r"Run (\S+) is parked", shown)[1], "completed")
    assert run["state"]["outcome"] == "Filed in the accounts queue (simulated)."


def test_a_conversation_begun_in_the_browser_is_finished_at_a_terminal(site, visit):
    site.wait_for_review(site.start_run("interview", {}))  # so a worker has read its schema
    page = visit(site)
    page.goto("/agents/interview/start/")
    page.get_by_label("Product").fill("toaster")
    page.get_by_role("button", name="Start the run").click()
    page.wait_for_url(re.compile("/runs/"))
    run = page.url.split("/")[-2]

    first = site.wait_for_review(run)
    page.goto(f"/reviews/{first['id']}/")
    expect(page.get_by_text("What do you use the toaster for?").first).to_be_visible()
    page.get_by_label("Your answer").fill("Toast")
    page.get_by_role("button", name="Send the answer").click()
    page.wait_for_url(lambda url: first["id"] not in url)
    second = site.wait_for_review(run)
    page.goto(f"/reviews/{second['id']}/")
    page.get_by_role("button", name="No", exact=True).click()
    page.wait_for_url(lambda url: second["id"] not in url)

    with Terminal(site, "resume", run) as terminal:
        terminal.answer("\n> ", LONG_ANSWER + "\n")
        assert terminal.exit_code() == 0

    summary = {"used_for": "Toast", "would_buy_again": False, "improve": LONG_ANSWER}
    assert site.wait_for_run(run, "completed")["state"]["summary"] == summary


def test_a_worker_keeps_to_the_file_and_the_breakpoints_that_a_terminal_named(site):
    (site.folder / "unlisted.yaml").write_text(
        "nodes: [{name: a, run: return 1, output: a}, {name: b, run: return 2, output: b}]"
    )
    flags = ["--interrupt-before", "all_nodes", "--stream"]
    parked = json.loads(
        site.hitl("run", "unlisted.yaml", *flags, check=False).stdout.splitlines()[-1]
    )

    for node in "ab":
        review = site.wait_for_review(parked["run"])
        assert review["payload"]["before"] == [node]
        assert site.decide(review).status_code == 201

    assert site.wait_for_run(parked["run"], "completed")["state"] == {"a": 1, "b": 2}
