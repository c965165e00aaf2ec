"""A client on the current Python SDK. support.drive explains its arguments."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client


async def main(transport, target, steps):
    token = os.environ["TOKEN"]
    if transport == "stdio":
        client = Client(StdioServerParameters(command=target[0], args=target[1:]))
    elif transport == "sse":
        client = Client(sse_client(target, auth=BearerAuth(token)))
    else:
        client = Client(target, auth=BearerAuth(token))
    async with client:
        version = client.protocol_version
        results = [await getattr(client, name)(*arguments) for name, *arguments in steps]
    print(json.dumps([version, *(result.model_dump(mode="json", by_alias=True) for result in results)]))


asyncio.run(main(*json.loads(sys.argv[1])))
