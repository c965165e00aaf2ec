"""The same calculator call against each server, which has one core while the load has another."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from statistics import median, quantiles

import chart
import harness
from harness import BINARY, GUARDED, HEADERS, ROOT, SUM, Running, call, open_session, serving

# A virtual machine's speed drifts from second to second, so the rounds are short and many.
ROUNDS, SECONDS, WARM_SECONDS, STARTS = 21, 2, 8, 5
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PEERS = ROOT / "benches/peers"
CHILD = [BINARY, "--transport", "stdio"]


@dataclass
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    body: bytes = call("calculator", SUM)
    headers: dict[str, str] = field(default_factory=dict)
    with_session: bool = False


TOOLGATE = Contender("toolgate", [BINARY], GUARDED)
MODERN_BODY = TOOLGATE.body.replace(
    b'"name"',
    b'"_meta":{"progressToken":1,"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
    b'"io.modelcontextprotocol/clientCapabilities":{}},"name"',
)
MODERN_HEADERS = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "calculator"}
EXPRESS = ["node", str(PEERS / "express.js")]
UPSTREAM = {
    "TOOLGATE__TOOLS__DISABLED": "*",
    "TOOLGATE__SERVER__MCP_CONFIG": str(ROOT / "target/bench-upstream.json"),
}
GATEWAY = Contender("toolgate, to a stdio server", [BINARY], GUARDED | UPSTREAM)
MCP_PROXY = ["node", str(PEERS / "node_modules/.bin/mcp-proxy"), "--host", "127.0.0.1", "--port", "{port}"]
SERVERS = [
    TOOLGATE,
    Contender("toolgate, 2026-07-28", [BINARY], GUARDED, MODERN_BODY, MODERN_HEADERS),
    Contender("bare rmcp", [str(ROOT / "target/release/examples/bare-rmcp")]),
    Contender("Express, SDK defaults", EXPRESS, {"NODE_ENV": "production", "UNTUNED": "1"}),
    Contender("Express, tuned", EXPRESS, {"NODE_ENV": "production"}),
    Contender("Express, one session", EXPRESS, {"NODE_ENV": "production"}, with_session=True),
    Contender("Python SDK", [sys.executable, str(PEERS / "python_sdk.py")]),
    GATEWAY,
    Contender(
        "mcp-proxy, to the same", [*MCP_PROXY, "--server", "stream", "--no-eventStore", "--", *CHILD], with_session=True
    ),
]


def pinned(command: list[str]) -> list[str]:
    return ["taskset", "-c", str(SERVER_CORE), *command]


def load(server: Running, contender: Contender, seconds: int) -> dict[str, int]:
    headers = "".join(f"{name}: {value}\r\n" for name, value in contender.headers.items())
    headers += open_session(server.port) if contender.with_session else ""
    return harness.load(server.port, contender.body, headers, seconds)


def start(contender: Contender) -> AbstractContextManager[Running]:
    return serving(pinned(contender.command), contender.environment, contender.with_session)


def millis_to_start(contender: Contender) -> float:
    with start(contender) as server:
        return server.seconds_to_start * 1e3


def measure(server: Running, contender: Contender) -> list[float]:
    before = server.cpu_seconds()
    run = load(server, contender, SECONDS)
    cpu_micros = (server.cpu_seconds() - before) * 1e6 / run["calls"]
    return [cpu_micros, run["calls"] * 1e6 / run["micros"], run["p50"] / 1e3, run["p99"] / 1e3]


def side_by_side() -> None:
    starts = [[millis_to_start(contender) for contender in SERVERS] for _ in range(STARTS)]
    with ExitStack() as stack:
        running = [(stack.enter_context(start(contender)), contender) for contender in SERVERS]
        for server, contender in running:
            load(server, contender, WARM_SECONDS)
        rounds = [[measure(server, contender) for server, contender in running] for _ in range(ROUNDS)]
        peaks = [server.megabytes() for server, _ in running]

    print("| Server | Calls a second | CPU a call | Times toolgate's | p50 | p99 | Peak memory | Start |")
    print("|---" * 8 + "|")
    costs = {}
    for at, contender in enumerate(SERVERS):
        cpu, rate, p50, p99 = map(median, zip(*(results[at] for results in rounds), strict=True))
        low, times, high = quantiles(results[at][0] / results[0][0] for results in rounds)
        costs[contender.name] = cpu
        print(
            f"| {contender.name} | {rate:,.0f} | {cpu:,.0f} µs | {times:.2f} ({low:.2f} to {high:.2f}) | {p50:.1f} ms "
            f"| {p99:.1f} ms | {peaks[at]:.0f} MB | {median(millis[at] for millis in starts):,.0f} ms |",
            flush=True,
        )
    (ROOT / "target/benchmark.svg").write_text(chart.bars("CPU a call, in µs (less is better)", costs))


def over_a_million_calls() -> None:
    with start(TOOLGATE) as server:
        calls, samples = 0, []
        while calls < 1_000_000:
            calls += load(server, TOOLGATE, 4)["calls"]
            samples.append(f"{server.megabytes('VmRSS'):.1f} MB after {calls:,}")
        print("\nMemory:", "; ".join(samples))


def median_millis(exchange: Callable[[], bytes]) -> float:
    times = []
    for _ in range(5000):
        began = time.perf_counter()
        if b"Result = 5" not in exchange():
            raise SystemExit("a wrong answer")
        times.append(time.perf_counter() - began)
    return median(times) * 1e3


def added_latency() -> None:
    """One call at a time: straight down the child's pipes, and through the gateway."""
    ours, theirs = socket.socketpair()
    with (
        subprocess.Popen(pinned(CHILD), stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=subprocess.DEVNULL),
        ours,
    ):
        direct = median_millis(lambda: ours.recv(65536) if ours.send(TOOLGATE.body + b"\n") else b"")
    request = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\n{HEADERS}Content-Length: {len(TOOLGATE.body)}\r\n\r\n".encode()
    with start(GATEWAY) as server, socket.create_connection(("127.0.0.1", server.port)) as web:
        through = median_millis(lambda: web.recv(65536) if web.send(request + TOOLGATE.body) else b"")
    print(f"\nMedian stdio call: {direct:.2f} ms direct, {through:.2f} ms through toolgate")


if __name__ == "__main__":
    os.sched_setaffinity(0, {LOAD_CORE})
    with open(UPSTREAM["TOOLGATE__SERVER__MCP_CONFIG"], "w") as file:
        json.dump({"mcpServers": {"child": {"command": CHILD[0], "args": CHILD[1:], "prefix": ""}}}, file)
    side_by_side()
    over_a_million_calls()
    added_latency()
