"""The Python SDK: stateless, with JSON replies and no access log. uvicorn finds uvloop and httptools by itself."""

import os
from typing import Literal

from mcp.server import MCPServer

server = MCPServer("calculator", log_level="ERROR")


@server.tool(structured_output=False)
async def calculator(a: float, b: float, operation: Literal["add", "subtract", "multiply", "divide"]) -> str:
    result = a / b if operation == "divide" else {"add": a + b, "subtract": a - b, "multiply": a * b}[operation]
    return f"Result = {result:g}"


server.run("streamable-http", port=int(os.environ["PORT"]), stateless_http=True, json_response=True)
