"""A server on whichever Python SDK runs it. Arguments: stdio, sse or streamable-http, and a port."""

import asyncio
import sys
from importlib.metadata import version

transport, port = sys.argv[1], int(sys.argv[2])
if version("mcp").startswith("1."):
    from mcp.server.fastmcp import Context, FastMCP

    server, options = FastMCP("peer", host="127.0.0.1", port=port, log_level="WARNING"), {}
else:
    from mcp.server.mcpserver import Context, MCPServer

    server, options = MCPServer("peer", log_level="WARNING"), {} if transport == "stdio" else {"port": port}


@server.tool()
async def repeat(text: str, times: int, context: Context) -> str:
    """Repeat a text."""
    await context.report_progress(1, 2)
    await asyncio.sleep(600 if text == "wait" else 0)
    return text * times


@server.resource("note://first")
def first() -> str:
    return "The first note"


@server.resource("note://by-id/{number}")
def note(number: str) -> str:
    return f"Note {number}"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


server.run(transport, **options)
