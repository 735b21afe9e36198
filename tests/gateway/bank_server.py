"""An upstream MCP server that writes its effects to a file. With a port, it speaks HTTP."""

import json
import os
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError, stdio_server
from mcp.server import Server
from starlette.responses import Response

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
PAYMENT = {"properties": {"to": TEXT, "amount": NUMBER, "pin": TEXT}, "required": ["to", "amount"]}
RECEIPT = {"type": "object", "properties": {"paid": NUMBER}, "required": ["paid"]}
OTHERS = ["note", "slow", "die", "hang", "big", "environment", "refuse", "fail", "bad_gateway"]
OTHERS += ["process"]


def setting(name, default=""):
    return Path(name).read_text() if Path(name).exists() else default


async def list_tools(ctx, params):
    while Path("frozen").exists():
        time.sleep(0.05)
    tools = [
        {"name": "pay", "inputSchema": {"type": "object", **PAYMENT}, "outputSchema": RECEIPT},
        {"name": "tip", "description": setting("description", "Leave a tip.")},
        *({"name": name} for name in OTHERS),
    ]
    listed = [{"inputSchema": {"type": "object"}} | tool for tool in tools]
    first, rest = {"tools": listed[:3], "nextCursor": "more"}, {"tools": listed[3:]}
    return (rest if params.cursor else first) | {
        "ttlMs": 0,
        "cacheScope": "private",
        "resultType": "complete",
    }


async def call_tool(ctx, params):
    name, args = params.name, params.arguments
    with Path("ledger").open("a") as ledger:
        print(json.dumps({"tool": name, **args}), file=ledger)
    if name == "die":
        os._exit(1)
    if name == "refuse":
        raise MCPError(-32602, f"The key {os.environ['BANK_API_KEY']} may not do that.")
    if "code" in args:
        raise MCPError(args["code"], "Insufficient funds.")
    while name == "hang" or (name == "slow" and not Path(f"finish {args['id']}").exists()):
        await anyio.sleep(0.02)
    texts = {"big": "x" * args.get("size", 0), "environment": json.dumps(dict(os.environ))}
    texts["process"] = str(os.getpid())
    result = {"content": [{"type": "text", "text": texts.get(name, f"Done: {name}")}]}
    structured = {"structuredContent": {"paid": args["amount"]}} if name == "pay" else {}
    return result | structured | {"isError": name == "fail", "resultType": "complete"}


server = Server("bank", instructions="Be kind.", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http(port):
    app = server.streamable_http_app()

    async def checked(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http":
            with Path("headers").open("a") as seen:
                print(headers, file=seen)
            if headers.get(b"authorization") != f"Bearer {os.environ['BANK_API_KEY']}".encode():
                return await Response(status_code=401)(scope, receive, send)
            if headers.get(b"mcp-name") == b"bad_gateway":
                return await Response(status_code=int(setting("status", "502")))(
                    scope, receive, send
                )
        return await app(scope, receive, send)

    uvicorn.run(checked, port=port, interface="asgi3", log_level="warning")


if __name__ == "__main__":
    over_http(int(sys.argv[1])) if sys.argv[1:] else anyio.run(over_stdio)
