"""A stdio server with one tool, which works only if it was given its secret."""

import os

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("adder")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def calculator(a: int, b: int, operation: str) -> str:
    """Adds two numbers."""
    assert operation == "add" and os.environ["ADDER_KEY"] == "the-secret-of-the-adder"
    return f"Result = {a + b}"


server.run()
