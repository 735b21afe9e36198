"""Many streams at once, and readers that take nothing."""

import asyncio
import json
import socket
import time
from contextlib import ExitStack
from statistics import median

from tests.benchmarks.processes import megabytes
from tests.benchmarks.rig import p95, production, show

STREAMS, STUCK = 100, 20


def streams(postgres):
    """100 streams of 20 events a second, then 20 readers that take none of 30 MB each"""
    for name, server in {"Production": postgres, "Embedded": None}.items():
        with production(server) as site:
            site.start_run("ticking", {"events": 1, "size": 1, "apart": 0})
            site.settle()
            ms = asyncio.run(_all_delays(site, _request(site, events=200, size=5, apart=0.05)))
            assert len(ms) == STREAMS * 200
            show(f"{name}, worker to client", f"p50 {median(ms):.0f} ms, p95 {p95(ms):.0f} ms")
            if server:
                _measure_stuck(site, _request(site, events=300, size=100_000, apart=0))


def _measure_stuck(site, request):
    before = megabytes(site.server)
    with ExitStack() as stack:
        for _ in range(STUCK):
            stack.enter_context(socket.create_connection(("127.0.0.1", site.port))).sendall(request)
            time.sleep(0.2)
            site.settle()
        show(
            "The web, before and with stuck readers",
            f"{before:.0f} and {megabytes(site.server):.0f} MB",
        )


def _request(site, **input):
    body = json.dumps({"assistant_id": "ticking", "input": input, "stream_mode": "custom"})
    head = ["POST /langgraph/runs/stream HTTP/1.1", "Host: localhost", "Connection: close"]
    head += [f"x-api-key: {site.tokens['app']}", f"Content-Length: {len(body)}"]
    return "\r\n".join([*head, "", body]).encode()


async def _all_delays(site, request):
    async def delays():
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
        writer.write(request)
        lines = (line async for line in reader if line.startswith(b"data: ["))
        return [1000 * (time.time() - json.loads(line[6:])[0]) async for line in lines]

    return [ms for each in await asyncio.gather(*(delays() for _ in range(STREAMS))) for ms in each]
