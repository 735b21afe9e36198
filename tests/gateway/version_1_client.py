"""Calls a tool with version 1 of the Python SDK, and the timeout that OpenAI Agents gives it."""

import asyncio
import json
import sys
from datetime import timedelta

from mcp import ClientSession
from mcp.client.streamable_http import streamablehttp_client


async def main(url, token):
    headers, timeout = {"Authorization": f"Bearer {token}"}, timedelta(seconds=5)
    async with (
        streamablehttp_client(url, headers) as (reading, writing, _),
        ClientSession(reading, writing) as session,
    ):
        await session.initialize()
        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                said = (await session.call_tool(*json.loads(line), timeout)).content[0].text
            except Exception as error:
                said = repr(error)
            print(json.dumps(said), flush=True)


asyncio.run(main(*sys.argv[1:]))
