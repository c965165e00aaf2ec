"""Measures each server's cost for one request. The server has one core, and the load has another.

It fails if toolgate misses a mark. With `--marks`, it measures only the rows that the marks need.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from statistics import median, quantiles

import chart
import harness
from contenders import CHILD, PEERS, TO_CHILD, TOOLGATE, Contender, groups
from harness import HEADERS, ROOT, Running, open_session, serving
from sign_in import mock_issuer, sign_in

# A virtual machine's speed drifts from second to second, so the rounds are short and many.
ROUNDS, SECONDS, STARTS = 21, 1, 5
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
# The most CPU that a row may take, as a multiple of the first row of its group.
MARKS = {
    "toolgate": 1.7,
    "toolgate, forwarding on one connection": 2,
    "toolgate, forwarding": 1.5,
    "toolgate, 1.3 MB": 3,
}
MAX_MEGABYTES = 25


def pinned(command: list[str]) -> list[str]:
    return ["taskset", "-c", str(SERVER_CORE), *command]


@cache
def token_of_a_person(server: Running) -> str:
    return sign_in(server.port, "")


def load(server: Running, contender: Contender, seconds: int) -> dict[str, int]:
    headers = "".join(f"{name}: {value}\r\n" for name, value in contender.headers.items())
    headers += f"Authorization: Bearer {token_of_a_person(server)}\r\n" if contender.signs_in else ""
    headers += open_session(server.port) if contender.with_session else ""
    return harness.load(server.port, contender.body, headers, seconds, contender.connections)


def start(contender: Contender) -> AbstractContextManager[Running]:
    command = pinned(contender.command)
    return serving(command, contender.environment, contender.with_session, contender.files, contender.tool)


def millis_to_start(contender: Contender) -> float:
    with start(contender) as server:
        return server.seconds_to_start * 1e3


def measure(server: Running, contender: Contender) -> list[float]:
    before = server.cpu_seconds()
    run = load(server, contender, SECONDS)
    cpu_micros = (server.cpu_seconds() - before) * 1e6 / run["calls"]
    return [cpu_micros, run["calls"] * 1e6 / run["micros"], run["p50"] / 1e3, run["p99"] / 1e3]


def side_by_side(group: list[Contender], costs: dict[str, float]) -> list[str]:
    """Prints a group's rows, adds their CPU to `costs`, and returns the marks that were missed."""
    starts = [[millis_to_start(contender) for contender in group] for _ in range(STARTS)]
    with ExitStack() as stack:
        running = [(stack.enter_context(start(contender)), contender) for contender in group]
        for server, contender in running:
            load(server, contender, contender.warm_seconds)
        rounds = [[measure(server, contender) for server, contender in running] for _ in range(ROUNDS)]
        peaks = [server.megabytes() for server, _ in running]

    missed = []
    for at, contender in enumerate(group):
        cpu, rate, p50, p99 = map(median, zip(*(results[at] for results in rounds), strict=True))
        low, times, high = quantiles(results[at][0] / results[0][0] for results in rounds)
        ratio = f"{times:.2f} ({low:.2f} to {high:.2f})" if at else "1"
        millis = median(millis[at] for millis in starts)
        costs[contender.name] = cpu
        print(
            f"| {contender.name} | {rate:,.0f} | {cpu:,.0f} µs | {ratio} | {p50:.1f} ms | {p99:.1f} ms "
            f"| {peaks[at]:.0f} MB | {millis:,.0f} ms |",
            flush=True,
        )
        if times > MARKS.get(contender.name, times):
            missed.append(f"{contender.name}: {times:.2f} times {group[0].name}, not {MARKS[contender.name]}")
        if contender is TOOLGATE and peaks[at] > MAX_MEGABYTES:
            missed.append(f"toolgate: {peaks[at]:.1f} MB, not {MAX_MEGABYTES}")
    return missed


def table(only_marks: bool) -> list[str]:
    print("| Server | Calls a second | CPU a call | Ratio | p50 | p99 | Peak memory | Start |")
    print("|---" * 8 + "|")
    costs: dict[str, float] = {}
    with serving([sys.executable, str(PEERS / "fixed.py")], {}) as upstream, mock_issuer() as issuer:
        chosen = groups(upstream.port, issuer)
        if only_marks:
            chosen = [group[:2] for group in chosen if any(row.name in MARKS for row in group)]
        missed = [mark for group in chosen for mark in side_by_side(group, costs)]
    calculators = {contender.name: costs[contender.name] for contender in chosen[0]}
    (ROOT / "target/benchmark.svg").write_text(chart.bars("CPU a call, in µs (less is better)", calculators))
    return missed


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
    with start(TO_CHILD) as server, socket.create_connection(("127.0.0.1", server.port)) as web:
        through = median_millis(lambda: web.recv(65536) if web.send(request + TOOLGATE.body) else b"")
    print(f"\nMedian stdio call: {direct:.2f} ms direct, {through:.2f} ms through toolgate")


def main() -> None:
    only_marks = sys.argv[1:] == ["--marks"]
    if sys.argv[1:] and not only_marks:
        raise SystemExit(__doc__)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        # Other makers' gateways run here, so nothing but loopback is left to them.
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.sched_setaffinity(0, {LOAD_CORE})
    missed = table(only_marks)
    if not only_marks:
        over_a_million_calls()
        added_latency()
    if missed:
        raise SystemExit("\n".join(["Missed:", *missed]))


main()
