"""A server whose tool `greet` asks the user for a name. Arguments: the one era that it speaks (old or new), a port."""

import sys
from typing import Annotated

import uvicorn
from pydantic import BaseModel


class Name(BaseModel):
    name: str


def old_server():
    """It asks by a request, in the middle of the call."""
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("asking", log_level="WARNING")

    @server.tool()
    async def greet(context: Context) -> str:
        return f"Hello, {(await context.elicit('Name?', Name)).data.name}"

    return server


def new_server():
    """It asks by an input_required result."""
    from mcp.server.mcpserver import Elicit, MCPServer, Resolve

    server = MCPServer("asking", log_level="WARNING")

    @server.tool()
    async def greet(user: Annotated[Name, Resolve(lambda: Elicit("Name?", Name))]) -> str:
        return f"Hello, {user.name}"

    return server


def speaking_only(era, app):
    """The SDK speaks both eras, so the other one is turned away before it."""

    async def guarded(scope, receive, send):
        is_new = dict(scope.get("headers", [])).get(b"mcp-protocol-version") == b"2026-07-28"
        if scope["type"] == "http" and is_new != (era == "new"):
            await send({"type": "http.response.start", "status": 400, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return guarded


era, port = sys.argv[1], int(sys.argv[2])
server = old_server() if era == "old" else new_server()
uvicorn.run(speaking_only(era, server.streamable_http_app()), host="127.0.0.1", port=port, log_level="warning")
