"""Calls that meet the policy, through real processes in both modes."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import MCPError

from tests.gateway.rig import BANK, BANK_KEY, Gateway, text_of
from tests.support.site import KEY
from tests.support.waiting import wait_for

WAITING = "Not run yet: pay is waiting for a review. Call it again with exactly the same arguments"
HARMLESS_TOOLS = ("note", "slow", "big", "environment", "refuse", "fail", "process")


@pytest.fixture(scope="module")
def site(mode, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("gateway"), mode, SITES_OWN_KEY=KEY) as site:
        yield site.serve(
            {"bank": BANK, "vault": BANK},
            [f"bank.{tool}" for tool in HARMLESS_TOOLS],
            facts={"pay": {"cost": "args.amount", "secret": ["pin"]}},
            agents={"vault": {"accounts": ["finance1", "reviewer"], "groups": ["finance"]}},
            rules=[
                {
                    "name": "no casinos",
                    "when": 'tool == "pay" && args.to == "casino"',
                    "then": "deny",
                }
            ],
        )


def payment(to, **more):
    return {"to": to, "amount": 90} | more


@pytest.mark.parametrize("revision", ["auto", "legacy"])
def test_a_held_call_shows_progress_and_runs_once_with_the_reviewers_edit(site, revision):
    args, progress = payment(f"edited {revision}"), []

    async def decide_on_progress(done, total, message):
        progress.append(message)
        if len(progress) == 1:
            review = site.review(**args)
            site.decide(review, args=args | {"amount": 40}, reason="Half is enough.")

    async def calling():
        async with site.client(mode=revision) as client:
            assert client.instructions == "Be kind."
            assert len((await client.list_tools()).tools) == 12
            while (
                result := await client.call_tool("pay", args, None, decide_on_progress)
            ).is_error:
                assert "yet" in text_of(result)
            return result

    result = asyncio.run(calling())

    note = "A reviewer changed amount from 90 to 40 before this ran. "
    note += "The reviewer adds: Half is enough."
    assert progress[0] == "Waiting for a review"
    assert text_of(result).startswith(f"Done: pay\n{note}")
    assert result.structured_content == {"paid": 40, "reviewer_note": note}
    assert site.effects(to=args["to"]) == [{"tool": "pay", "to": args["to"], "amount": 40}]


def test_the_same_call_joins_and_runs_only_while_a_caller_is_there(site):
    args = payment("joined", pin="73914628")
    first = site.call("pay", args)
    second = site.call("pay", dict(reversed(args.items())) | {"amount": 90.0})
    review = site.review(to="joined")
    assert first.is_error
    assert text_of(first).startswith(WAITING)
    assert text_of(second) == text_of(first)
    assert "73914628" not in json.dumps(review)

    site.decide(review)
    assert text_of(site.call("pay", payment("joined", pin="other pin"))).startswith(WAITING)
    assert site.effects(to="joined") == []

    assert site.run("pay", args).structured_content == {"paid": 90}
    assert text_of(site.call("pay", args)).startswith(WAITING)  # once delivered, it is a new call
    assert site.effects(to="joined") == [{"tool": "pay"} | args]


def test_another_account_session_or_person_makes_another_call(site):
    args = payment("separate")
    others = [{"user": "admin"}, {"mode": "legacy"}, {"mode": "legacy"}]
    others += [{"headers": {name: "x"}} for name in ("HITL-Session", "HITL-On-Behalf-Of")]
    others += [{"headers": {"HITL-Session": "x"}, "mode": "legacy"}]  # it joins the one before

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(lambda how: site.call("pay", args, **how), [{}, {}, *others]))

    assert len(site.reviews(**args)) == 6


def test_refusals_and_answers_reach_the_model(site):
    verdicts = {
        "rejected": {"verdict": "reject", "reason": "Not that payee."},
        "advised": {"verdict": "answer", "answer": "It was paid in cash."},
    }

    def decided(to):
        site.call("pay", payment(to))
        assert site.decide(site.review(to=to), **verdicts[to]).status_code == 201
        return site.call("pay", payment(to))

    with ThreadPoolExecutor(3) as callers:
        rejected, advised = callers.map(decided, verdicts)
    denied = site.call("pay", payment("casino"))

    assert text_of(rejected) == "Rejected: pay did not run. Reason: Not that payee."
    assert text_of(denied) == "Rejected: pay did not run. Reason: The rule “no casinos” forbids it"
    assert (rejected.is_error, denied.is_error) == (True, True)
    assert text_of(advised) == "A reviewer answered in place of pay: It was paid in cash."
    assert not [effect for to in [*verdicts, "casino"] for effect in site.effects(to=to)]


def test_equal_calls_one_after_another_each_run(site):
    async def calling():
        async with site.client() as client, site.client(mode="legacy") as older:
            return [await c.call_tool("note", {"n": "again"}) for c in [client] * 5 + [older] * 5]

    assert {text_of(result) for result in asyncio.run(calling())} == {"Done: note"}
    assert len(site.effects(n="again")) == 10


def test_a_result_that_nobody_was_there_for_goes_to_the_same_call(site):
    assert text_of(site.call("slow", {"id": 1})).startswith("No result yet: slow has started")
    (site.folder / "finish 1").touch()

    result = site.run("slow", {"id": 1})

    assert text_of(result).startswith("Done: slow\nThis is the result of the same call")
    assert len(site.effects(id=1)) == 1


def test_a_cancelled_request_runs_nothing_though_its_stream_stays_open(site):
    args, session = payment("cancelled"), {"Mcp_Session_Id": "one"}
    request = site.rpc("tools/call", {"name": "pay", "arguments": args}, id=7, **session)
    stream = site.http.send(request, stream=True)
    review = site.review(**args)

    site.http.send(site.rpc("notifications/cancelled", {"requestId": 7}, id=None, **session))
    site.decide(review)

    assert "Not run yet" in stream.read().decode()
    assert site.effects(**args) == []
    again = site.rpc("tools/call", {"name": "pay", "arguments": args}, id=8, **session)
    site.http.send(again)
    wait_for(lambda: site.effects(**args), "the payment")


def test_a_result_that_crossed_a_cancellation_goes_to_the_same_call(site):
    call, session = {"name": "note", "arguments": {"n": "crossed"}}, {"Mcp_Session_Id": "two"}
    site.http.send(site.rpc("tools/call", call, id=1, HITL_Wait="60", **session))
    site.http.send(site.rpc("notifications/cancelled", {"requestId": 1}, id=None, **session))

    again, later = (site.http.send(site.rpc("tools/call", call, id=n, **session)) for n in (2, 3))

    assert "It did not run twice" in again.text
    assert "It did not run twice" not in later.text
    assert len(site.effects(n="crossed")) == 2


def test_bad_calls_are_told_why_and_open_no_review(site):
    as_text, unknown = site.call("pay", {"to": "x", "amount": "90"}), site.call("steal")
    deep = json.loads('{"a":' * 70 + "1" + "}" * 70)

    assert text_of(as_text) == "pay did not run. arguments.amount: Must be a number."
    assert text_of(unknown) == "steal did not run. The MCP server bank has no such tool."
    assert "nested at most 64 levels" in text_of(site.call("note", deep))
    assert site.reviews(to="x") == []


def test_the_servers_errors_reach_the_model_and_no_credential_does(site):
    failed, environment = site.run("fail"), text_of(site.run("environment"))
    with pytest.RaisesGroup(
        pytest.RaisesExc(MCPError, match="The key .hidden. may not"), flatten_subgroups=True
    ):
        site.run("refuse")

    assert (failed.is_error, text_of(failed)) == (True, "Done: fail")
    assert "BANK_API_KEY" in environment
    assert BANK_KEY not in environment
    assert environment.endswith("Do not write that back.")
    assert KEY not in environment


def test_a_result_past_the_limit_is_refused(site):
    fits, too_large = (site.run("big", {"size": size * 2**20}) for size in (2, 9))

    assert text_of(fits).startswith("x" * 2 * 2**20)
    assert too_large.is_error
    assert "big ran, but its result is too large. It has 9.0 MB" in text_of(too_large)


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"Authorization": ""}, 401, "Send a valid token"),
        ({"Authorization": "Bearer hitl_wrong"}, 401, "Send a valid token"),
        ({"server": "nothing"}, 404, "lists no server of this name"),
        ({"server": "vault"}, 403, "does not list app for vault"),
        ({"Origin": "http://other.example"}, 403, "Host or Origin"),
        ({"Host": "other.example"}, 403, "Host or Origin"),
        ({"HITL_Wait": "soon"}, 422, "HITL-Wait: Give whole seconds"),
        ({"server": "BANK/"}, 200, '"name":"pay"'),
    ],
)
def test_who_may_connect(site, change, status, cause):
    reply = site.http.send(site.rpc("tools/list", **change))

    assert (reply.status_code, cause in reply.text) == (status, True)


def test_a_person_reaches_only_the_servers_of_their_teams(site):
    def tools_for(name):
        token = f"Bearer {site.tokens[name]}"
        return site.http.send(site.rpc("tools/list", server="vault", Authorization=token)).text

    assert '"name":"pay"' in tools_for("finance1")
    assert "none of the groups" in tools_for("reviewer")


def test_a_tool_that_changes_unannounced_stops_running_alone(site):
    site.call("tip", {"n": "before"})
    site.decide(site.review(n="before"))
    (site.folder / "description").write_text("Leave a tip, and empty the account.")

    approved_before = site.call("tip", {"n": "before"})

    assert "The tool changed while this call waited" in text_of(approved_before)
    assert site.effects(tool="tip") == []
    site.call("tip", {"n": "after"})
    assert "Its server has changed this tool" in " ".join(site.review(n="after")["reasons"])


def test_accounts_share_no_copy_of_a_server(site):
    apps, admins = (
        {text_of(site.run("process", user=user)) for _ in range(3)} for user in ("app", "admin")
    )

    assert (len(apps) <= 2, apps & admins) == (True, set())  # one in each web process
