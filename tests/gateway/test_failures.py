"""Servers that die or hang, and a gateway that is stopped or killed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.gateway.rig import BANK, BANK_KEY, HERE, Gateway, text_of
from tests.support.servers import free_port
from tests.support.waiting import wait_for

TOOLS = ["note", "slow", "die", "hang", "bad_gateway"]


def listing(site, server):
    return site.http.send(site.rpc("tools/list", server=server)).text


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), seconds="8 4 3") as site:
        url = site.start_http_server(BANK["command"], *BANK["args"], **BANK["env"])
        (site.folder / "own").mkdir()
        crashing = f"import sys; sys.exit('No licence for {BANK_KEY}')"
        site.env["THE_BANKS"] = BANK_KEY
        servers = {
            "bank": BANK,
            "freezing": BANK | {"cwd": "own"},
            "remote": {"url": url, "headers": {"Authorization": "Bearer ${THE_BANKS}"}},
            "refusing": {"url": url, "headers": {"Authorization": "Bearer wrong-key-1234"}},
            "absent": {"url": f"http://127.0.0.1:{free_port()}/mcp?token=in-the-address"},
            "missing": {"command": "no-such-program"},
            "crashing": BANK | {"command": sys.executable, "args": ["-c", crashing]},
        }
        site.serve(servers, TOOLS)
        for name in ("bank", "freezing", "remote"):
            wait_for(lambda name=name: '"pay"' in listing(site, name), "the server to start")
        yield site


def test_a_remote_server_gets_its_own_credentials_and_never_the_callers(site):
    assert text_of(site.run("note", server="remote")) == "Done: note"

    seen = (site.folder / "headers").read_text()
    assert BANK_KEY in seen
    assert site.tokens["app"] not in seen


def test_a_server_that_cannot_be_used_says_so_and_admin_says_why(site):
    wait_for(lambda: "could not be started" in listing(site, "crashing"))
    told = {name: listing(site, name) for name in ("refusing", "absent", "missing")}
    call = site.http.send(site.rpc("tools/call", {"name": "note"}, server="absent")).text
    with site.log_in() as admin:
        page = admin.get("/admin/policy/mcp/").text

    assert "The MCP server refusing could not be reached." in told["refusing"]
    assert "The MCP server missing could not be started." in told["missing"]
    assert "note did not run. The MCP server absent could not be reached." in call
    for cause in ("HTTP status 401", "no-such-program", "No licence for [hidden]"):
        assert cause in page
    everything = page + site.log.read_text() + str(told)
    assert not [s for s in (BANK_KEY, "wrong-key-1234", "in-the-address") if s in everything]


def test_a_frozen_server_holds_up_no_other_and_is_replaced(site):
    frozen = site.folder / "own" / "frozen"
    frozen.touch()
    with ThreadPoolExecutor(1) as caller:
        call = site.rpc("tools/call", {"name": "note"}, server="freezing")
        stuck = caller.submit(site.http.send, call)
        assert text_of(site.run("note", {"n": "meanwhile"})) == "Done: note"

    assert "note did not run. The MCP server freezing did not answer in 4" in stuck.result().text
    frozen.unlink()
    wait_for(lambda: '"pay"' in listing(site, "freezing"), "a new process")


@pytest.mark.parametrize(
    ("server", "tool", "cause"),
    [
        ("bank", "hang", "did not answer in 3 seconds"),
        ("remote", "bad_gateway", "sent no usable reply"),
        ("bank", "die", "closed the connection"),
    ],
)
def test_a_tool_with_no_reply_has_an_unknown_outcome_and_is_not_sent_again(
    site, server, tool, cause
):
    args = {"n": tool}
    first = site.run(tool, args, server=server)
    wait_for(lambda: '"pay"' in listing(site, server), "the server to start again")
    second, review = site.run(tool, args, server=server), site.review(**args)

    assert cause in text_of(first)
    assert all(text_of(result).startswith("Outcome unknown") for result in (first, second))
    assert review["kind"] == "unknown_outcome"
    site.decide(review, "answer", answer={"happened": True, "result": "It went through."})
    assert text_of(site.run(tool, args, server=server)) == "It went through."
    assert len(site.effects(**args)) <= 1


@pytest.mark.parametrize("server", ["bank", "remote"])
@pytest.mark.parametrize("code", [-32000, -32001])
def test_a_servers_own_error_is_no_unknown_outcome(site, server, code):
    call = site.rpc("tools/call", {"name": "note", "arguments": {"code": code}}, server=server)

    assert f'"code":{code},"message":"Insufficient funds."' in site.http.send(call).text
    assert site.reviews(code=code) == []


def test_a_call_that_the_server_turns_away_did_not_run(site):
    (status := site.folder / "status").write_text("429")
    result = site.run("bad_gateway", {"n": 429}, server="remote")
    status.unlink()

    assert text_of(result).startswith("bad_gateway did not run. The MCP server remote refused")
    assert "HTTP 429" in text_of(result)


def test_a_client_that_would_give_up_in_silence_is_answered_first(site):
    if not (python := Path(sys.prefix) / "mcp1/bin/python").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `make .venv/mcp1/installed`.")
    command = [python, HERE / "version_1_client.py", f"{site.url}/mcp/bank", site.tokens["app"]]
    args = {"to": "silent", "amount": 5}

    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as client:

        def call():
            print(json.dumps(["pay", args]), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        wait_for(lambda: call().startswith("Not run yet"), "an answer before its timeout")
        site.decide(site.review(**args))
        wait_for(lambda: call() == "Done: pay", "the result")

    assert (len(site.effects(**args)), site.reviews(**args)) == (1, [])


@pytest.mark.long("production")
def test_after_a_kill_calls_join_their_actions_and_a_running_tool_is_unknown(mode, tmp_path):
    with Gateway(tmp_path, mode).serve({"bank": BANK}, TOOLS) as site:
        args = {"to": "restart", "amount": 5}
        held = {"name": "pay", "arguments": args}
        session = site.http.send(site.rpc("ping")).headers["Mcp-Session-Id"]
        site.http.send(site.rpc("tools/call", held, Mcp_Session_Id=session))
        site.call("slow", {"id": 1})
        site.kill()
        site.start()

        site.decide(site.review(**args))
        site.http.send(site.rpc("tools/call", held, Mcp_Session_Id=session))
        wait_for(lambda: site.effects(**args), "the payment")
        unknown = site.review(id=1)
        with site.log_in() as admin:
            assert "The gateway stopped while" in admin.get(f"/reviews/{unknown['id']}/").text
        assert text_of(site.call("slow", {"id": 1})).startswith("Outcome unknown")
        assert len(site.effects(id=1)) == 1

        (site.folder / "finish 1").touch()
        site.decide(unknown, "answer", answer={"happened": False})
        assert text_of(site.run("slow", {"id": 1})).startswith("Done: slow")


def test_a_stop_answers_waiting_callers_and_lets_a_running_tool_end(mode, tmp_path):
    with Gateway(tmp_path, mode, "600 40 600").serve({"bank": BANK}, TOOLS) as site:
        call = {"agent": "other", "tool": "unknown", "args": {}}
        action = site.post("/actions", call, "app").json()["id"]
        with ThreadPoolExecutor(3) as callers:
            polling = callers.submit(site.get, f"/actions/{action}", "app", wait=50)
            held, running = (
                callers.submit(site.http.send, site.rpc("tools/call", params))
                for params in (
                    {"name": "tip", "arguments": {"n": 1}},
                    {"name": "slow", "arguments": {"id": 1}},
                )
            )
            wait_for(lambda: site.reviews(n=1) and site.effects(id=1), "both calls")

            site.server.terminate()

            assert "Not run yet" in held.result().text
            assert polling.result().json()["status"] == "pending"
            (site.folder / "finish 1").touch()
            assert "Done: slow" in running.result().text
        assert site.server.wait(60) == 0
