"""A site with a gateway, and the official Python client."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.servers import free_port, require_program
from tests.support.site import Site
from tests.support.waiting import wait_for

HERE = Path(__file__).parent
NODE_MODULES = Path(sys.prefix) / "node" / "node_modules"
BANK_KEY = "bank-key-5f2c9e"
BANK = {
    "command": sys.executable,
    "args": [str(HERE / "bank_server.py")],
    "env": {"BANK_API_KEY": BANK_KEY},
}
HARMLESS = {"reversibility": "reversible", "impact": "internal"}


def node():
    program = require_program("node", "nodejs npm")
    if not NODE_MODULES.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `make .venv/node/installed`.")
    return program


def npm_server(name, *args):
    script = NODE_MODULES / "@modelcontextprotocol" / name / "dist" / "index.js"
    return {"command": node(), "args": [str(script), *map(str, args)]}


class Gateway(Site):
    """`seconds` are for a held call, a server's answer, and a tool."""

    def __init__(self, folder, postgres=None, seconds="2 40 600", **more):
        file = Path(folder) / "mcp.json"
        more = {"WEB_CONCURRENCY": 2} | more  # a call must be joined from any process
        super().__init__(folder, postgres, HITL_MCP_SERVERS=file, TEST_MCP_SECONDS=seconds, **more)

    def serve(self, servers, tools=(), **policy):
        (self.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        self.start()
        self.publish(tools=dict.fromkeys(tools, HARMLESS) | policy.pop("facts", {}), **policy)
        return self

    def publish(self, **policy):
        (self.folder / "policy.yaml").write_text(json.dumps(policy))
        self.hitl("policy", "import", "policy.yaml")

    def start_http_server(self, *command, port=None, **env):
        """Returns its address. The port is its last argument, and the variable PORT."""
        port = port or free_port()
        variables = [f"{name}={value}" for name, value in (env | {"PORT": port}).items()]
        self.spawn("env", "--unset=WEB_CONCURRENCY", *variables, *command, port)  # uvicorn reads it
        wait_for(lambda: _is_listening(port), "the upstream server")
        return f"http://127.0.0.1:{port}/mcp"

    @asynccontextmanager
    async def client(self, server="bank", user="app", headers=None, **options):
        headers = self._as(user) | (headers or {})
        async with httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http:
            address = f"{self.url}/mcp/{server}"
            transport = streamable_http_client(address, http_client=http, max_sse_event_size=None)
            async with Client(transport, **options) as client:
                yield client

    def call(self, tool, args=None, until="", **connection):
        """On a new connection. It calls again while the result starts with `until`."""

        async def calling():
            async with self.client(**connection) as client:
                while True:
                    result = await client.call_tool(tool, args or {})
                    if not (until and text_of(result).startswith(until)):
                        return result

        return asyncio.run(calling())

    def run(self, tool, args=None, **connection):
        """For a call that needs no review, however slow the machine."""
        return self.call(tool, args, until="No result yet", **connection)

    def rpc(self, method, params=None, id=1, server="bank", **headers):
        """A request of the handshake revisions, for `http.send`."""
        body = {"jsonrpc": "2.0", "method": method, "params": params or {}}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.build_request(
            "POST",
            f"{self.url}/mcp/{server}",
            json=body if id is None else body | {"id": id},
            headers=self._as("app") | {"Accept": "application/json, text/event-stream"} | headers,
        )

    def reviews(self, **args):
        """The open ones whose calls have these arguments."""
        found = self.get("/reviews", status="open").json()["items"]
        return [r for r in found if args.items() <= (r["args"] or {}).items()]

    def review(self, **args):
        (review,) = wait_for(lambda: self.reviews(**args), "a review to open")
        return review

    def effects(self, **args):
        ledger = self.folder / "ledger"
        lines = map(json.loads, ledger.read_text().splitlines() if ledger.exists() else ())
        return [line for line in lines if args.items() <= line.items()]


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
