"""A client on the Python SDK of mid-2025. support.drive explains its arguments."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamablehttp_client


async def main(transport, target, steps):
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    if transport == "stdio":
        connection = stdio_client(StdioServerParameters(command=target[0], args=target[1:]))
    else:
        connection = (sse_client if transport == "sse" else streamablehttp_client)(target, headers=headers)
    async with connection as streams, ClientSession(*streams[:2]) as session:
        version = (await session.initialize()).protocolVersion
        results = [await getattr(session, name)(*arguments) for name, *arguments in steps]
    print(json.dumps([version, *(result.model_dump(mode="json", by_alias=True) for result in results)]))


asyncio.run(main(*json.loads(sys.argv[1])))
