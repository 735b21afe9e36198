import asyncio
import signal
import subprocess
import sys
import threading
from decimal import Decimal

import httpx
import pytest
from hitl_client import ActionRejected, Client, SiteError, protocol

from tests.client.programs.reviewer import wait_for
from tests.client.proxy import LOST, Proxy
from tests.support.manual import examples
from tests.support.servers import free_port


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["sync", "async"])
def guard(request, ran):
    """`guard(client)` gives a refund tool of either kind, to call in the same way."""

    def refund(order: str, amount: Decimal = Decimal("9.99")):
        ran.append((order, amount))
        return {"refunded": amount}

    async def arefund(order: str, amount: Decimal = Decimal("9.99")):
        return refund(order, amount)

    def guard(client, name="refund", **options):
        if request.param == "sync":
            return client.guarded(name=name, **options)(refund)
        return lambda *args: asyncio.run(client.guarded(name=name, **options)(arefund)(*args))

    return guard


@pytest.fixture
def through(site, client):
    """`through(meddle)` gives a client behind a proxy, and the steps that the proxy has seen."""
    proxies = []

    def through(meddle):
        proxies.append(Proxy(site.url, meddle))
        return Client(proxies[-1].url, site.tokens["app"], timeout=60), proxies[-1].steps

    yield through
    for proxy in proxies:
        proxy.close()


def test_an_edit_runs_in_the_tools_types_and_is_reported(client, guard, reviewer, ran):
    context = client.context(session="chat-1", on_behalf_of="ada", messages="Refund A1")
    with context, reviewer.deciding(edit={"amount": 5.1}) as review:
        assert guard(client)("A1") == {"refunded": Decimal("5.1")}

    assert review.result()["args"] == {"order": "A1", "amount": 9.99}
    assert review.result()["context"] == {"messages": [{"role": "user", "content": "Refund A1"}]}
    action = reviewer.last_action("succeeded")
    assert (action["result"], action["session"][-7:]) == ({"refunded": 5.1}, ":chat-1")


def test_a_rejection_and_an_answer_run_nothing(client, guard, reviewer, ran):
    with reviewer.deciding("reject", reason="Too late"), pytest.raises(ActionRejected) as caught:
        guard(client)("A1")
    with reviewer.deciding("answer", answer="Paid by hand"):
        assert guard(client)("A1") == "Paid by hand"

    assert (caught.value.reason, ran) == ("Too late", [])


def test_a_timeout_withdraws(client, guard, reviewer, ran):
    with pytest.raises(ActionRejected, match="timed out") as caught:
        guard(client, timeout=0.5)("A1")

    reviewer.last_action("cancelled")
    assert (caught.value.status, ran, reviewer.open_reviews()) == ("timeout", [], [])


def test_the_callers_later_changes_do_not_reach_the_tool(client, reviewer):
    orders = ["A1"]

    def change_and_approve():
        reviewer.next_review()
        orders.append("B2")
        reviewer.decide()

    with reviewer.meanwhile(change_and_approve):
        assert client.guarded(lambda orders: orders)(orders) == ["A1"]


def test_the_tools_changes_to_its_arguments_reach_the_caller(client):
    @client.guarded
    def look_up(found: list[str]):
        found.append("A1")

    look_up(found := [])

    assert found == ["A1"]


def test_a_tools_error_is_reported_and_raised(client, reviewer):
    @client.guarded
    def look_up():
        raise KeyError("A1")

    with pytest.raises(KeyError):
        look_up()
    assert reviewer.last_action("failed")["reason"] == "KeyError: 'A1'"


def test_a_huge_conversation_and_any_result_get_through(client, reviewer):
    messages = [{"role": "user", "content": f"{n} " + "word " * 200_000} for n in range(20)]
    result = [object(), float("nan"), "é" * 3_000_000]

    with client.context(messages=messages, session="long " * 99):
        assert client.guarded(name="look_up")(lambda: result)() is result
    reviewer.last_action("succeeded")


def test_lost_replies_make_one_action_that_runs_once(through, guard, reviewer, ran):
    def lose_the_first_of_each(step, forward):
        reply = forward()
        return LOST if steps.count(step) == 1 else reply

    client, steps = through(lose_the_first_of_each)
    before = len(reviewer.actions())
    with reviewer.meanwhile(lambda: wait_for(lambda: "poll" in steps) and reviewer.decide()):
        guard(client)("A1")

    reviewer.last_action("succeeded")
    assert (len(ran), len(reviewer.actions())) == (1, before + 1)
    wait_for(lambda: [steps.count(step) for step in ("submit", "claim", "outcome")] == [2, 2, 2])


def test_a_busy_site_and_a_claim_that_must_wait(through, guard, reviewer, ran):
    first = {
        "submit": httpx.Response(429, headers={"Retry-After": "0"}),
        "claim": httpx.Response(409, json={"detail": "The kill switch holds it.", "errors": {}}),
        "poll": httpx.Response(502, html="<h1>Bad gateway</h1>"),
    }
    client, _ = through(lambda step, forward: first.pop(step, None) or forward())

    guard(client, "look_up")("A1")
    assert (len(ran), first) == (1, {})


def test_a_failed_report_does_not_lose_the_result(through, guard, caplog):
    client, _ = through(lambda step, go: httpx.Response(403) if step == "outcome" else go())

    assert guard(client, "look_up")("A1") == {"refunded": Decimal("9.99")}
    wait_for(lambda: "Could not report the outcome of look_up" in caplog.text)


@pytest.mark.parametrize("how", ["cancel", "ctrl_c"])
@pytest.mark.parametrize(
    ("tool", "during", "status"),
    [
        ("refund", "submit", "cancelled"),
        ("refund", "poll", "cancelled"),
        ("look_up", "claim", "failed"),
    ],
)
def test_giving_up_during_a_request(through, reviewer, ran, how, tool, during, status):
    arrived, given_up = threading.Event(), threading.Event()

    def hold(step, forward):
        if step != during or arrived.is_set():
            return forward()
        if step != "poll":
            forward()  # the site has acted, and the client does not know
        arrived.set()
        if how == "ctrl_c":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        given_up.wait(60)
        return LOST

    async def run():
        ran.append(tool)

    async def cancel():
        task = asyncio.create_task(client.guarded(name=tool)(run)())
        await asyncio.to_thread(arrived.wait, 60)
        while task.cancel():  # again and again, as AnyIO does
            await asyncio.sleep(0)
        await task

    client, _ = through(hold)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises((asyncio.CancelledError, KeyboardInterrupt)):
            asyncio.run(cancel()) if how == "cancel" else client.guarded(name=tool)(ran.append)(1)
    finally:
        signal.signal(signal.SIGINT, before)
        given_up.set()

    reviewer.last_action(status)
    assert ran == []


@pytest.mark.parametrize("at", ["submit", "claim"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda real: httpx.Response(200, html="<h1>Sign in</h1>"), "Check the address"),
        (lambda real: httpx.Response(200, json={"status": "approved"}), "Check the address"),
        (lambda real: httpx.Response(307, headers={"Location": "/login/"}), "redirects to /login/"),
        (lambda real: httpx.Response(403, html="Forbidden"), "answered 403"),
        (lambda real: httpx.Response(200, json=real | {"status": "fine"}), "unknown status"),
    ],
)
def test_an_odd_reply_is_no_approval(through, ran, at, change, said):
    client, _ = through(lambda step, go: change(go().json()) if step == at else go())

    with pytest.raises(SiteError, match=said):
        client.guarded(name="look_up")(ran.append)(1)
    assert ran == []


def test_an_unreachable_site_is_no_approval(guard, ran, monkeypatch):
    monkeypatch.setattr(protocol, "SUBMIT_SECONDS", 0.3)
    client = Client(f"http://127.0.0.1:{free_port()}", "s3cret")

    with pytest.raises(SiteError, match="could not be reached") as caught:
        guard(client)("A1")
    assert (ran, "s3cret" in f"{caught.value!r} {client!r}") == ([], False)


@pytest.mark.parametrize("form", ["{}/", " {} \n", "{}/api/v1", "{}/api/v1/"])
def test_settings_as_people_type_them(site, client, monkeypatch, form):
    monkeypatch.setenv("HITL_URL", form.format(site.url))
    monkeypatch.setenv("HITL_TOKEN", f"{site.tokens['app']}\n")

    assert Client().guarded(name="look_up")(lambda: 1)() == 1


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("", "s3cret"),
        ("s3cret", "x"),
        ("http://a:s3cret@localhost", "x"),
        ("http://localhost", "s3cret\nx"),
    ],
)
def test_bad_settings_are_refused_without_quoting_them(url, token):
    with pytest.raises(ValueError, match=r"address|token") as caught:
        Client(url, token)
    assert "s3cret" not in str(caught.value)


def test_the_manuals_example(env, reviewer, tmp_path):
    with reviewer.deciding():
        command = [sys.executable, "-c", examples("client.md", "python")[0]]
        assert subprocess.check_output(command, env=env, cwd=tmp_path) == b"Refunded 240 on A1\n"


def test_a_restart_of_the_site_is_waited_out(site, client, reviewer):
    def restart_and_approve():
        reviewer.next_review()
        site.kill()
        site.start()
        reviewer.decide()

    with reviewer.meanwhile(restart_and_approve):
        assert client.guarded(timeout=200)(lambda: "ran")() == "ran"
