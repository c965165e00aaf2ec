"""Gives an instrumented toolgate a day's kinds of work, for profile-guided optimisation.

The requests are not the benchmark's. They have other tools, sizes and headers, and a part of them fail.
"""

import http.client
import json
import os
import random
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness import BINARY, GUARDED, ROOT, TOKEN, serving

Message = dict[str, Any]

CLIENTS, REQUESTS_EACH = 6, 3000
PROSE = (ROOT / "docs/upstreams.md").read_text()
SETTINGS = """
store.url = "sqlite:store.db"
keys.reader = {{ token = "the-readers-own-token", tools = ["desk__*", "chat"], read_only = true }}
upstreams.desk = {{ url = "{url}", headers.X-Api-Key = "a-key-0f1e2d3c4b5a6978" }}
upstreams.child = {{ command = "{binary}", args = ["--transport", "stdio"], sandbox = false, env = {env} }}
rules = [{{ tools = ["desk__customers"], require.count.maximum = 5000, mask = ["secrets", "email", "card", "phone"] }}]
"""
ARGUMENTS = {"type": "object", "properties": {"count": {"type": "integer"}, "query": {"type": "string"}}}
TOOLS = [
    {"name": name, "description": PROSE[:300], "inputSchema": ARGUMENTS, "annotations": {"readOnlyHint": True}}
    for name in ["tickets", "customers", "page"]
]


def result_of(name: str, count: int) -> Message:
    if name == "page":
        return {"content": [{"type": "text", "text": PROSE * (count // 200) + PROSE[: count * 40]}]}
    rows = [{"key": f"T-{n}", "open": n % 3 == 0, "hours": n * 1.5, "by": f"u{n}@example.com"} for n in range(count)]
    return {"content": [{"type": "text", "text": json.dumps(rows, indent=1)}], "structuredContent": {"items": rows}}


class Desk(BaseHTTPRequestHandler):
    """An upstream that answers one call in four as a stream."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_response_only(405)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_DELETE = do_GET

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply: Message = {"jsonrpc": "2.0", "id": asked.get("id")}
        if asked["method"] == "initialize":
            info = {"name": "desk", "version": "1"}
            reply["result"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        elif asked["method"] == "tools/list":
            reply["result"] = {"tools": TOOLS}
        elif asked["method"] == "tools/call":
            reply["result"] = result_of(asked["params"]["name"], asked["params"]["arguments"]["count"])
        else:
            reply["error"] = {"code": -32601, "message": "No such method"}
        is_stream = random.random() < 0.25
        body = (f"event: message\ndata: {json.dumps(reply)}\n\n" if is_stream else json.dumps(reply)).encode()
        self.send_response_only(200 if "id" in asked else 202)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def calling(name: str, **arguments: object) -> Message:
    return {"method": "tools/call", "params": {"name": name, "arguments": arguments}}


def some_size() -> int:
    return random.choices([1, 4, 30, 3000], [70, 20, 9, 1])[0]


# Each kind of request, with its weight.
MIX: list[tuple[int, Callable[[], Message]]] = [
    (30, lambda: calling("desk__tickets", count=some_size(), query="état: open")),
    (12, lambda: calling("desk__page", count=some_size())),
    (6, lambda: calling("desk__customers", count=some_size())),
    (10, lambda: calling("child__chat", message="hello")),
    (15, lambda: calling("chat", message=PROSE[: random.randrange(1, 400)])),
    (8, lambda: calling("calculator", a=random.random(), b=random.randrange(9), operation="divide")),
    (4, lambda: calling("sentiment_analysis", text=PROSE[:500])),
    (1, lambda: calling("text_summarizer", text=PROSE[:4000])),
    (1, lambda: calling("desk__ticket", count=1)),
    (3, lambda: {"method": "tools/list", "params": {}}),
    (3, lambda: {"method": "ping", "params": {}}),
]


def converse(port: int, number: int) -> int:
    """Acts as one client, and returns how many of its requests had a result."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    revision = ["2025-06-18", "2025-11-25", "2026-07-28"][number % 3]
    token = "the-readers-own-token" if number == 0 else TOKEN
    results = 0
    for index in range(REQUESTS_EACH):
        make = random.choices([make for _, make in MIX], [weight for weight, _ in MIX])[0]
        message: Message = {"jsonrpc": "2.0", "id": index, **make()}
        headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": revision, "User-Agent": "an-agent/1"}
        headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if revision == "2026-07-28":
            prefix = "io.modelcontextprotocol/"
            message["params"]["_meta"] = {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}
            headers["Mcp-Method"] = message["method"]
            headers |= {"Mcp-Name": message["params"]["name"]} if "name" in message["params"] else {}
        connection.request("POST", "/mcp", json.dumps(message), headers)
        results += b'"result"' in connection.getresponse().read()
    return results


def main() -> None:
    desk = ThreadingHTTPServer(("127.0.0.1", 0), Desk)
    threading.Thread(target=desk.serve_forever, daemon=True).start()
    profile = os.environ["LLVM_PROFILE_FILE"]
    url = f"http://127.0.0.1:{desk.server_port}/mcp"
    settings = SETTINGS.format(url=url, binary=BINARY, env=f'{{ LLVM_PROFILE_FILE = "{profile}" }}')
    environment = GUARDED | {"LLVM_PROFILE_FILE": profile}
    with serving([BINARY, "--config", "config.toml"], environment, files={"config.toml": settings}) as gateway:
        with ThreadPoolExecutor(CLIENTS) as pool:
            results = sum(pool.map(converse, [gateway.port] * CLIENTS, range(CLIENTS)))
        # The profile is written only at a clean exit.
        os.kill(gateway.pid, signal.SIGTERM)
        os.waitid(os.P_PID, gateway.pid, os.WEXITED | os.WNOWAIT)
    print(f"{results} of {CLIENTS * REQUESTS_EACH} requests had a result")
    if results < 0.8 * CLIENTS * REQUESTS_EACH:
        raise SystemExit("too many have failed for this to be a usual day")


main()
