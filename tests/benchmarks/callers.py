"""Agents that run elsewhere: many that wait, and what the MCP gateway adds to a call."""

import asyncio
import json
import time
from contextlib import contextmanager
from itertools import count
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from mcp import Client

from hitl_site.open_files import allow_many_sockets
from tests.benchmarks.crowds import CONNECTIONS
from tests.benchmarks.processes import cpu_seconds, megabytes, threads
from tests.benchmarks.rig import Database, from_clients, p95, show
from tests.gateway.rig import HERE, Gateway, node, npm_server, text_of

CALLERS, DECISIONS, CALLS, IDLE_SECONDS = 1_000, 30, 300, 5
_OPEN = "SELECT count(*) FROM approvals_review WHERE status = 'open'"
_REVIEW_OF = (
    "SELECT r.id FROM approvals_review r JOIN approvals_action a ON a.id = r.action_id "
    "WHERE a.args::jsonb ->> 'a' = %s"
)


@contextmanager
def _site(postgres):
    """With server-everything from npm behind the gateway, over HTTP."""
    with (
        TemporaryDirectory(prefix="hitl-bench-") as folder,
        Gateway(folder, postgres, quick=False, WEB_CONCURRENCY=1) as site,
    ):
        server = npm_server("server-everything", "streamableHttp")["args"]
        site.upstream = site.start_http_server(
            node(), "--import", HERE / "on_loopback.mjs", *server
        )
        yield site.serve({"bank": {"url": site.upstream}}, ["echo"])
        site.log.unlink()  # it is printed only after a failure


def waiting(postgres):
    """1,000 callers that wait for a review, on one web process"""
    allow_many_sockets()
    for name, requests in {"Long polling": _polls, "Gateway": _held_calls}.items():
        with _site(postgres) as site:
            show(name, "")
            asyncio.run(_measure_crowd(site, requests(site)))


def _polls(site):
    def submit(number):
        call = {"agent": "other", "tool": "get-sum", "args": {"a": number, "b": 1}}
        action = site.post("/actions", call, "app").json()["id"]
        return site.http.build_request("GET", f"/actions/{action}?wait=50", headers=site._as("app"))

    return [(request, b'"approved"') for request in from_clients(submit, range(CALLERS))]


def _held_calls(site):
    calls = (
        {"name": "get-sum", "arguments": {"a": number, "b": 1}, "_meta": {"progressToken": 1}}
        for number in range(CALLERS)
    )
    return [(site.rpc("tools/call", call), b"The sum of") for call in calls]


async def _ask_until(request, wanted, waiting):
    """On a bare socket, since an HTTP library's pool would be the slowest part."""
    headers = dict(request.headers) | {"connection": "close"}
    head = [f"{request.method} {request.url.raw_path.decode()} HTTP/1.1"]
    head += [f"{name}: {value}" for name, value in headers.items()]
    reply = b""
    while wanted not in reply:
        reader, writer = await asyncio.open_connection(request.url.host, request.url.port)
        writer.write("\r\n".join([*head, "", ""]).encode() + request.content)
        waiting.add(writer)
        reply = await reader.read()
        waiting.remove(writer)
        writer.close()
        assert reply.startswith(b"HTTP/1.1 200"), reply
        assert any(sign in reply for sign in (wanted, b"pending", b" yet")), reply


async def _measure_crowd(site, requests):
    db, web, waiting = Database(site.env["DATABASE_URL"]), site.server, set()
    before, began = (megabytes(web), threads(web)), time.perf_counter()
    callers = [asyncio.create_task(_ask_until(*request, waiting)) for request in requests]
    while len(waiting) < CALLERS or db.value(_OPEN) < CALLERS:
        assert not [caller.result() for caller in callers if caller.done()]
        await asyncio.sleep(0.1)
    await asyncio.to_thread(
        site.get, "/reviews", limit=1
    )  # it queues behind the polls' first looks
    arrived = time.perf_counter() - began
    await asyncio.sleep(1)
    cpu = cpu_seconds(web)
    await asyncio.sleep(IDLE_SECONDS)
    share = (cpu_seconds(web) - cpu) / IDLE_SECONDS
    show(f"  {len(waiting):,} waiting, after", f"{arrived:.1f} s")
    show("  Memory, before and with them", f"{before[0]:.0f} and {megabytes(web):.0f} MB")
    show("  Threads, before and with them", f"{before[1]} and {threads(web)}")
    show("  Connections, with the worker's", db.value(CONNECTIONS))
    show("  Share of a core", f"{share:.0%}")
    waits = []
    for number in range(DECISIONS):
        review, began = {"id": db.value(_REVIEW_OF, str(number)), "version": 1}, time.perf_counter()
        await asyncio.to_thread(site.decide, review)
        await callers[number]
        waits.append(time.perf_counter() - began)
    show(
        "  Decision to the caller's reply", f"p50 {median(waits):.2f} s, longest {max(waits):.2f} s"
    )
    assert not any(caller.done() for caller in callers[DECISIONS:])
    for caller in callers:
        caller.cancel()


def gateway(postgres):
    """An automatic call through the gateway, beside /actions and the server's own time"""
    with _site(postgres) as site:
        times = asyncio.run(_take_turns(site))
    both = median(times["/actions: submit, claim, report"]) + median(times["The server alone"])
    for name, seconds in times.items():
        ratio = f" ({median(seconds) / both:.2f}x)" if name.startswith("Gateway") else ""
        show(name, f"p50 {median(seconds) * 1000:.1f} ms{ratio}, p95 {p95(seconds) * 1000:.1f} ms")


async def _take_turns(site):
    async with (
        Client(site.upstream) as direct,
        site.client() as modern,
        site.client(mode="legacy") as legacy,
        httpx.AsyncClient(
            base_url=site.http.base_url, headers=site._as("app"), trust_env=False
        ) as api,
    ):

        async def through_actions(args):
            call = {"agent": "other", "tool": "echo", "args": args}
            action = (await api.post("/actions", json=call)).json()["id"]
            (await api.post(f"/actions/{action}/claim")).raise_for_status()
            outcome = {"status": "succeeded", "result": json.dumps(args)}
            (await api.post(f"/actions/{action}/outcome", json=outcome)).raise_for_status()

        def through(client):
            async def call(args):
                assert text_of(await client.call_tool("echo", args)) == f"Echo: {args['message']}"

            return call

        ways = {
            "The server alone": through(direct),
            "/actions: submit, claim, report": through_actions,
            "Gateway, revision 2026-07-28": through(modern),
            "Gateway, with a handshake": through(legacy),
        }
        times, numbers = {name: [] for name in ways}, count()
        for _ in range(CALLS):
            for name, call in ways.items():
                began = time.perf_counter()
                await call({"message": str(next(numbers))})
                times[name].append(time.perf_counter() - began)
                await asyncio.sleep(0.005)  # or the next would pay for what follows this reply
        return times
