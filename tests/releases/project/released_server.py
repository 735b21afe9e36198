"""An MCP server, as it was when a stored call began to wait. Change nothing."""

import json
from pathlib import Path

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

TOOLS = [{"name": "wire", "inputSchema": {"type": "object"}}]


async def list_tools(ctx, params):
    return {"tools": TOOLS, "ttlMs": 0, "cacheScope": "private", "resultType": "complete"}


async def call_tool(ctx, params):
    with Path("effects.jsonl").open("a") as file:
        print(json.dumps(params.arguments), file=file)
    return {"content": [{"type": "text", "text": "Wired"}], "resultType": "complete"}


async def main():
    server = Server("bank", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
