"""An HTTP upstream whose answers are written beforehand, so that it keeps up with a proxy.

`calculator` has a small result, and `report` one of 1.3 MB. At /many it lists 10,000 tools.
"""

import asyncio
import json
import os
from contextlib import suppress

import uvloop

ANSWER = {"type": "text", "text": "Result = 5"}
ROWS = [{"id": n, "name": f"item {n}", "price": n / 4, "tags": ["a", "b"]} for n in range(8000)]


def tool(name: str, description: str) -> object:
    arguments = {name: {"type": "string", "description": f"The {name} to look for"} for name in ("id", "owner")}
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": arguments}}


FEW = [tool("calculator", "Adds"), tool("report", "Lists rows")]
# The load looks for the usual answer, which only a list that is whole has.
MANY = [*(tool(f"read_{n}", f"Reads a record of kind {n}") for n in range(9999)), tool("calculator", "Result = 5")]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "fixed", "version": "1"},
    },
    "ping": {},
    "/mcp tools/list": {"tools": FEW},
    "/many tools/list": {"tools": MANY},
    "calculator": {"content": [ANSWER]},
    "report": {"content": [ANSWER, {"type": "text", "text": json.dumps(ROWS)}], "structuredContent": {"rows": ROWS}},
}
ENDINGS = {name: b'"result":%s}' % json.dumps(result).encode() for name, result in RESULTS.items()}
UNKNOWN = b'"error":{"code":-32601,"message":"No such method"}}'


def respond(path: str, body: bytes) -> list[bytes]:
    if not body:
        return [b"HTTP/1.1 405 Method Not Allowed\r\nContent-Length: 0\r\n\r\n"]
    message = json.loads(body)
    if "id" not in message:
        return [b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"]
    name = message.get("params", {}).get("name", message["method"])
    start = b'{"jsonrpc":"2.0","id":%s,' % json.dumps(message["id"]).encode()
    ending = ENDINGS.get(name) or ENDINGS.get(f"{path} {name}", UNKNOWN)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return [head % (len(start) + len(ending)), start, ending]


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            words = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split()
            length = int(words[words.index("content-length:") + 1]) if "content-length:" in words else 0
            writer.writelines(respond(words[1], await reader.readexactly(length)))
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", int(os.environ["PORT"]))
    await server.serve_forever()


uvloop.run(main())
