"""Graphs that run on a real Aegra, and are reviewed here."""

import json
import signal
import threading
from contextlib import suppress

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.protocol.relay import Relay
from tests.protocol.rig import Chat, calling, client_of, said, saying
from tests.support.processes import signal_all
from tests.support.site import Site
from tests.support.waiting import wait_for

KEY = "key-of-the-other-server"
GRAPHS = ("approving", "asking", "stopping", "stopping_inside", "side_by_side", "failing")
CALL = {"action": "pay", "args": {"amount": 5}}
INBOX = {"action_request": CALL, "config": {"allow_accept": True, "allow_ignore": True}}
PER_CALL = {"type": "tool_approval", "name": "pay", "args": {"amount": 5}}
FORM = {"key": "k", "message": "Go on?", "mode": "form"}
BATCHED = {
    "action_requests": [{"name": "pay", "args": {"amount": 5}}],
    "review_configs": [{"action_name": "pay", "allowed_decisions": ["approve", "reject"]}],
}


@pytest.fixture(scope="module")
def there(aegra):
    with get_sync_client(url=aegra.url) as client:
        yield client


@pytest.fixture(scope="module")
def _site(mode, aegra, there, tmp_path_factory):
    folder, relay = tmp_path_factory.mktemp("attached"), Relay(aegra).open()
    for thread in there.threads.search(limit=1000):
        there.threads.delete(thread["thread_id"])
    graphs = {name: {"url": relay.url, "api_key_env": "THEIR_KEY"} for name in GRAPHS}
    graphs["failing"]["assistant_id"] = there.assistants.search(graph_id="failing")[0][
        "assistant_id"
    ]
    graphs["misspelt"] = {"url": f" {relay.url}/", "assistant_id": "askign"}
    (folder / ".env").write_text(f"THEIR_KEY={KEY}\n")
    (folder / "langgraph.json").write_text(json.dumps({"graphs": graphs, "env": ".env"}))
    with Site(folder, mode) as site:
        site.relay = relay
        yield site.start(workers=2)
    relay.close()


@pytest.fixture
def site(_site):
    yield _site
    _site.relay.on_run = lambda forward: forward()
    for review in open_reviews(_site):
        _site.post(f"/runs/{review['run']}/cancel")
        if review["kind"] == "unknown_outcome":
            _site.decide(review, "reject", reason="The test is over")
    assert KEY not in _site.log.read_text()


def open_reviews(site):
    return site.get("/reviews", status="open").json()["items"]


def next_reviews(site, count=1):
    return wait_for(lambda: len(found := open_reviews(site)) == count and found, "the reviews")


def decide_twice(site, review, *args, **ballot):
    replies = [site.decide(review, *args, **ballot) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [201, 409], replies[0].text


def runs_there(chat):
    return len(chat.client.runs.list(chat.id))


def page(site, path="/agents/"):
    with site.log_in() as browser:
        return browser.get(path).text


def test_a_thread_that_anyone_started_there_is_reviewed_here(site, there, ledger):
    chat = Chat(there, "approving")
    chat.wait(calling("refund", *(ledger.args(amount=amount) for amount in (1, 2, 3))))
    first, second, third = next_reviews(site, 3)

    assert (first["tool"], first["args"]["amount"]) == ("refund", 1)
    assert said(first["state"])[0].startswith("call refund")
    assert site.decide(first, state={"messages": []}).status_code == 422
    decide_twice(site, first)
    decide_twice(site, second, args=ledger.args(amount=20))
    decide_twice(site, third, "reject", reason="Paid already")

    run = site.wait_for_run(first["run"], "completed")
    assert said(run["state"]) == said(chat.state["values"])
    assert said(run["state"])[-1] == "Result: Paid already"
    assert (ledger.lines(), runs_there(chat)) == ([{"amount": 1}, {"amount": 20}], 2)
    assert KEY in site.relay.keys


def test_every_format_gets_its_reply_once_though_all_have_one_id(site, there, ledger):
    asks = [
        ([INBOX], {}, [{"type": "accept", "args": CALL}]),
        (PER_CALL, {"verdict": "reject", "reason": "No"}, {"type": "reject", "message": "No"}),
        (BATCHED, {}, {"decisions": [{"type": "approve"}]}),
        (BATCHED, {}, {"decisions": [{"type": "approve"}]}),
        (
            {"type": "mcp_elicitation", "requests": [FORM]},
            {"verdict": "reject", "reason": "No"},
            {"responses": {"k": {"action": "decline"}}},
        ),
        ("Sure?", {"verdict": "answer", "answer": False}, False),
    ]
    chat = Chat(there, "asking")
    settings = {"config": {"configurable": {"region": "eu"}}, "context": {"region": "eu"}}
    chat.wait(ledger.args(asks=[value for value, *_ in asks]), **settings)

    for value, ballot, _ in asks:
        (review,) = next_reviews(site)
        assert review["payload"] == value
        decide_twice(site, review, **ballot)

    site.wait_for_run(review["run"], "completed")
    (effect,) = ledger.lines()
    assert effect["heard"] == [reply for *_, reply in asks]
    assert effect["sent"] == ["eu", {"region": "eu"}]
    assert runs_there(chat) == 1 + len(asks)


def test_one_that_is_answered_there_closes_here(site, there, ledger):
    chat = Chat(there, "side_by_side")
    ids = {
        each["value"]: each["id"] for each in chat.wait(ledger.args()) and chat.state["interrupts"]
    }
    before = next_reviews(site, 2)

    chat.resume({ids["Left?"]: "a"})
    (right,) = next_reviews(site)

    assert right["payload"] == "Right?"
    assert "answered on the agent's own server" in site.decide(before[0], "answer", answer="x").text
    decide_twice(site, right, "answer", answer="b")
    assert site.wait_for_run(right["run"], "completed")["state"]["heard"] == ["a", "b"]


@pytest.mark.parametrize(("agent", "before"), [("stopping", 0), ("stopping_inside", 1)])
def test_a_run_is_started_here_and_passes_a_breakpoint(site, ledger, agent, before):
    run = site.start_run(agent, ledger.args(), config={"configurable": {"region": "eu"}})
    review = site.wait_for_review(run)
    assert (review["kind"], len(ledger.lines())) == ("breakpoint", before)

    decide_twice(site, review)

    site.wait_for_run(run, "completed")
    assert [effect["sent"][0] for effect in ledger.lines()] == ["eu"] * (before + 1)


def test_a_client_of_ours_reaches_only_threads_of_its_own_there(site, there, ledger):
    theirs = Chat(there, "approving")
    theirs.wait(saying("say A private matter"))
    ours = Chat(client_of(site), "approving", thread_id=theirs.id)

    ours.wait(saying("say One"))

    assert said(ours.wait(saying("say Two"))) == ["say One", "One", "say Two", "Two"]
    assert said(ours.state["values"])[-1] == "Two"
    assert runs_there(theirs) == 1


def test_a_failure_or_a_deletion_there_shows_here(site, there, ledger):
    failed = site.wait_for_run(site.start_run("failing", saying("Go")), "failed")
    assert failed["error"].startswith("It failed on its own server: ")

    chat = Chat(there, "asking")
    chat.wait(ledger.args(asks=["Sure?"]))
    (review,) = next_reviews(site)
    there.threads.delete(chat.id)

    assert "no longer on" in site.wait_for_run(review["run"], "cancelled")["error"]
    assert open_reviews(site) == []


def test_a_pause_whose_run_was_cancelled_here_is_not_asked_about_again(site, there, ledger):
    chat, later = Chat(there, "asking"), Chat(there, "asking")
    chat.wait(ledger.args(asks=[{"question": "Sure?", "choices": ["Yes", "No"]}]))
    (review,) = next_reviews(site)
    with site.log_in() as browser:
        address = f"/reviews/{review['id']}/"
        form = {"version": 1, "do": "answer:1", "csrfmiddlewaretoken": browser.cookies["hitl_csrf"]}
        assert "may take any text for a yes" in browser.post(address, data=form).text
    decide_twice(site, review, "reject", reason="No")

    there.threads.update(chat.id, metadata={"title": "Renamed"})
    later.wait(ledger.args(asks=["Later?"]))

    assert [review["payload"] for review in next_reviews(site)] == ["Later?"]
    assert (chat.status, runs_there(chat)) == ("interrupted", 1)
    assert "Turn " not in page(site, f"/runs/{review['run']}/")
    assert "W020" not in site.log.read_text()


def test_a_decision_waits_out_a_server_that_cannot_be_reached(site, there, ledger):
    chat, refusals = Chat(there, "asking"), [429, 409]
    chat.wait(ledger.args(asks=[BATCHED]))
    (review,) = next_reviews(site)
    assert "has no graph &#x27;askign&#x27;" in page(site)

    site.relay.close()
    try:
        decide_twice(site, review)
        wait_for(lambda: "cannot be reached" in page(site), "the page to say so")
    finally:
        site.relay.on_run = lambda forward: refusals.pop() if refusals else forward()
        site.relay.open()

    site.wait_for_run(review["run"], "completed")
    assert (len(ledger.lines()), runs_there(chat), refusals) == (1, 2, [])
    wait_for(lambda: "cannot be reached" not in page(site), "the page to recover")


def test_a_server_that_refuses_only_resumes_shows_on_both_pages(site, there, ledger):
    Chat(there, "asking").wait(ledger.args(asks=[BATCHED]))
    (review,) = next_reviews(site)
    site.relay.on_run = lambda forward: 403

    decide_twice(site, review)

    wait_for(lambda: "answers 403" in page(site), "the page to say so")
    wait_for(lambda: "answers 403" in page(site, f"/runs/{review['run']}/"), "the run's page")
    site.relay.on_run = lambda forward: forward()
    site.wait_for_run(review["run"], "completed")


def test_a_doubt_ends_when_the_thread_is_answered_there(site, there, ledger):
    chat = Chat(there, "asking")
    chat.wait(ledger.args(asks=[BATCHED, "Next?"]))
    site.relay.on_run = lambda forward: 503
    decide_twice(site, *next_reviews(site))
    assert next_reviews(site)[0]["kind"] == "unknown_outcome"

    chat.resume({"decisions": [{"type": "reject"}]})

    wait_for(lambda: [review["payload"] for review in open_reviews(site)] == ["Next?"])
    assert runs_there(chat) == 2


@pytest.mark.parametrize("fault", ["kill", 502, 200])
@pytest.mark.parametrize("has_arrived", [True, False], ids=["after", "before"])
def test_a_resume_whose_fate_is_unknown_is_not_sent_again(site, there, ledger, has_arrived, fault):
    chat, is_sent = Chat(there, "asking"), threading.Event()
    chat.wait(ledger.args(asks=[BATCHED, BATCHED]))
    (review,) = next_reviews(site)

    def lose(forward):
        site.relay.on_run = lambda forward: forward()
        if has_arrived:
            forward()
        for process in site.processes if fault == "kill" else ():
            signal_all(process.pid, signal.SIGKILL)
        is_sent.set()
        return 502 if fault == "kill" else fault

    site.relay.on_run = lose
    with suppress(httpx.TransportError):
        site.decide(review)
    assert is_sent.wait(60)
    if fault == "kill":
        site.kill()
        site.start(workers=2)
    assert site.decide(review).status_code == 409
    if not has_arrived:
        (doubt,) = next_reviews(site)
        assert (doubt["kind"], runs_there(chat)) == ("unknown_outcome", 1)
        assert chat.id in page(site, f"/reviews/{doubt['id']}/")
        site.decide(doubt, "answer", answer={"happened": True})
        (doubt,) = next_reviews(site)
        assert "shows no run since" in doubt["reasons"][0]
        decide_twice(site, doubt, "answer", answer={"happened": False})

    (second,) = next_reviews(site)
    assert (second["kind"], runs_there(chat), ledger.lines()) == ("approval", 2, [])
    decide_twice(site, second, "reject", reason="Once is enough")
    site.wait_for_run(review["run"], "completed")
    (effect,) = ledger.lines()
    assert [reply["decisions"][0]["type"] for reply in effect["heard"]] == ["approve", "reject"]


WITHDRAW = """
from approvals.core.locks import locked_run
from approvals.core.runs.control import withdraw
from approvals.models import AttachedThread
from django.utils import timezone
from uuid import UUID
with locked_run(UUID("{run}")) as run:
    withdraw(run, run.reviews.all(), run.actions.all(), "system", "The thread looked busy.")
    AttachedThread.objects.filter(pk=run.thread).update(look_at=timezone.now())
"""


@pytest.mark.parametrize("asks", [None, ["Sure?"], [BATCHED]], ids=["stop", "question", "call"])
def test_a_pause_that_is_back_after_its_review_was_withdrawn_is_asked_anew(site, ledger, asks):
    agent, input = ("asking", ledger.args(asks=asks)) if asks else ("stopping", ledger.args())
    first = site.wait_for_review(run := site.start_run(agent, input))

    site.shell(WITHDRAW.format(run=run))

    again = site.wait_for_review(run)
    assert (again["id"] != first["id"], again["kind"], ledger.lines()) == (True, first["kind"], [])
