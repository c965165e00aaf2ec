"""Measures a manager's edits among 10,000 stored keys and 200 stored upstreams. It fails if one disturbs another."""

import http.client
import json
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import BINARY, GUARDED, ask, call, post, serving

KEYS = 10_000
UPSTREAMS = 200
EDITS = 100
POLL_SECONDS = 30
BOSS = "the-token-of-the-boss"
SETTINGS = f"""
store.url = "sqlite:store.db"
keys.boss = {{ token = "{BOSS}", tools = [], manage = true }}
manage.allow_networks = ["127.0.0.1"]
"""
TOOLS = [{"name": f"tool{n}", "description": "Answers", "inputSchema": {"type": "object"}} for n in range(20)]
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench"}},
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "answered"}]},
    "ping": {},
}
# The handshakes and lists that each upstream has been asked for, by its path.
ASKED: Counter[tuple[str, str]] = Counter()


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message["method"]
        ASKED[self.path, method] += method in ("initialize", "tools/list")
        outcome = {"result": RESULTS[method]} if method in RESULTS else {"error": {"code": -32601, "message": "No"}}
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"]} | outcome).encode() if "id" in message else b""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def store(gateway: http.client.HTTPConnection, path: str, table: object) -> float:
    """The milliseconds until an entry is in force."""
    headers = {"Authorization": f"Bearer {BOSS}", "Content-Type": "application/json"}
    began = time.perf_counter()
    gateway.request("PUT", f"/admin/{path}", json.dumps(table).encode(), headers)
    response = gateway.getresponse()
    reply = response.read()
    if response.status not in (200, 201):
        raise SystemExit(f"{path}: {reply!r}")
    return (time.perf_counter() - began) * 1000


def keep_calling(port: int, done: threading.Event) -> int:
    calls = 0
    while not done.wait(0.02):
        if not ask(port, post(call("up1__tool0", {})), b"answered"):
            raise SystemExit("a call to another upstream failed during an edit")
        calls += 1
    return calls


def main() -> None:
    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{upstream.server_port}"
    edits: dict[str, Callable[[int], object]] = {
        "keys/k0": lambda turn: {"tools": ["*"], "per_minute": turn + 1},
        "upstreams/up0": lambda turn: {"url": f"{origin}/0", "timeout_secs": turn + 1},
        "rules/r": lambda turn: {"tools": ["calculator"], "require": {"a": {"maximum": turn + 10}}},
    }
    with serving([BINARY, "--config", "config.toml"], GUARDED, files={"config.toml": SETTINGS}) as running:
        gateway = http.client.HTTPConnection("127.0.0.1", running.port)
        for n in range(UPSTREAMS):
            store(gateway, f"upstreams/up{n}", {"url": f"{origin}/{n}"})
        for n in range(KEYS):
            store(gateway, f"keys/k{n}", {"tools": [f"up{n % UPSTREAMS}__*"]})
        ask(running.port, post(call("up1__tool0", {})), b"answered")
        before, began = ASKED.copy(), time.perf_counter()
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            calling = pool.submit(keep_calling, running.port, done)
            try:
                times = {path: [store(gateway, path, table(n)) for n in range(EDITS)] for path, table in edits.items()}
            finally:
                done.set()
        # An upstream that announces no changes is asked for its list every 30 seconds anyway.
        polls = (time.perf_counter() - began) // POLL_SECONDS + 1
        asked = (ASKED - before).items()
        disturbed = {path for (path, method), count in asked if method == "initialize" or count > polls} - {"/0"}
        for path, taken in times.items():
            print(f"{path}: median {statistics.median(taken):.0f} ms, slowest of {EDITS} {max(taken):.0f} ms")
        print(f"{calling.result()} calls meanwhile, {len(disturbed)} other upstreams disturbed")
        print(f"peak memory {running.megabytes():.0f} MB")
    if disturbed:
        raise SystemExit("an edit has disturbed another upstream")


if __name__ == "__main__":
    main()
