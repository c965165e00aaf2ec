"""Puts a fresh toolgate under each load that breaks a bare server.

It fails if toolgate passes 300 MB, misses a /health, or refuses a second key's call.
"""

import asyncio
import resource
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from harness import BINARY, ROOT, SUM, TOKEN, answers, ask, call, post, serving

LIMIT_MB = 300
OTHER_TOKEN = "the-token-of-another-key"
HOLD_SECONDS = 5
RESULT_BYTES = 10_000_000
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
STREAM = f"GET /sse HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()

Load = Callable[[int], list[Awaitable[str]]]


async def send(port: int, request: bytes, timeout: float, linger: float = 0) -> str:
    """The reply's status, or "held" if none came before the connection was dropped."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(request)
        status = (await asyncio.wait_for(reader.readline(), timeout))[9:12].decode()
        await asyncio.sleep(linger)
        return status or "closed"
    except TimeoutError:
        return "held"
    except ConnectionError:
        return "closed"
    finally:
        writer.transport.abort()


async def read_all(port: int, request: bytes) -> str:
    """Whether the reply came with its large result."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    size = 0
    while part := await reader.read(1 << 20):
        size += len(part)
    writer.close()
    return "whole" if size > RESULT_BYTES else "lost"


def bulky(kind: str, padding: int = 0) -> bytes:
    return post(call("bulky__get", {"kind": kind, "bytes": RESULT_BYTES, "padding": "x" * padding}))


def largest(filler: object, values_in_filler: int) -> bytes:
    """A call just under both default limits: 1,048,576 bytes and 50,000 values."""
    arguments = {**SUM, "values": [filler] * (49_900 // values_in_filler), "text": ""}
    return post(call("calculator", {**arguments, "text": "x" * (1_048_500 - len(call("calculator", arguments)))}))


def loads() -> dict[str, Load]:
    stalls = [b"POST /mcp HTTP/1.1\r\nX: " + b"x" * 16_000, largest(0, 1)[:-10]]
    bodies = [largest(0, 1), largest({"a": {"b": []}}, 3)]
    slow = post(call("huggingface", {"model": "m", "prompt": "p"}))
    greedy_bodies = [bulky("never", size) for size in [1_000_000] * 40 + [50_000] * 40 + [0] * 100]
    prose = " ".join(f"Sentence {n} is about topic{n % 977} and topic{n % 313}." for n in range(20_000))
    summary = post(call("text_summarizer", {"text": prose, "sentences": 100}))
    return {
        "5,000 idle connections": lambda port: [send(port, b"", HOLD_SECONDS) for _ in range(5000)],
        "1,000 stalled in the headers or body": lambda port: [send(port, stalls[n % 2], 20) for n in range(1000)],
        "200 bodies at both limits": lambda port: [send(port, bodies[n % 2], 60) for n in range(200)],
        "2,000 slow calls": lambda port: [send(port, slow, 60) for _ in range(2000)],
        "1,000 streams opened and dropped": lambda port: [send(port, STREAM, 60, HOLD_SECONDS) for _ in range(1000)],
        "100 results of 10 MB of text": lambda port: [read_all(port, bulky("text")) for _ in range(100)],
        "100 results of 10 MB of numbers": lambda port: [read_all(port, bulky("numbers")) for _ in range(100)],
        "100 results of 10 MB, unread": lambda port: [send(port, bulky("text"), 10, 10) for _ in range(100)],
        "One key holds all the body memory": lambda port: [send(port, held, 5) for held in greedy_bodies],
        "One key holds all the CPU": lambda port: [send(port, summary, 5) for _ in range(30)],
    }


async def slow_model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.read(65536)
    await asyncio.sleep(HOLD_SECONDS)
    writer.write(b'HTTP/1.0 200 OK\r\n\r\n{"choices":[{"message":{"content":"done"}}]}')
    writer.close()


def slowest(port: int, request: bytes, wanted: bytes, done: Event) -> float:
    """Sends a request every 50 ms, and returns the longest wait for its answer."""
    longest = 0.0
    while not done.wait(0.05):
        began = time.perf_counter()
        if not ask(port, request, wanted):
            raise SystemExit(f"there was no good answer to {request[:20]!r}")
        longest = max(longest, time.perf_counter() - began)
    return longest


async def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 20_000), most_files))
    model = await asyncio.start_server(slow_model, "127.0.0.1", 0, backlog=4096)
    environment = {
        "ACCESS_TOKEN": TOKEN,
        # Otherwise the rate limit would refuse most of each load.
        "TOOLGATE__RATE_LIMIT__PER_MINUTE": "0",
        "TOOLGATE__HUGGINGFACE__BASE_URL": f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}",
        "TOOLGATE__UPSTREAMS__BULKY__COMMAND": f"{sys.executable} {ROOT}/benches/peers/bulky.py",
        "TOOLGATE__KEYS__OTHER__TOKEN": OTHER_TOKEN,
        "TOOLGATE__KEYS__OTHER__TOOLS": "*",
    }
    others_call = post(call("sentiment_analysis", {"text": "good"})).replace(TOKEN.encode(), OTHER_TOKEN.encode())
    print("| Load | Peak memory | Slowest `/health` | Slowest call of another key | Replies |\n|---|---|---|---|---|")
    peaks = []
    for name, load in loads().items():
        with serving([BINARY], environment) as server, ThreadPoolExecutor() as pool:
            done = Event()
            health = pool.submit(slowest, server.port, HEALTH, b'"ok"', done)
            other = pool.submit(slowest, server.port, others_call, b"positive", done)
            try:
                replies = Counter(await asyncio.gather(*load(server.port)))
            finally:
                done.set()
            peaks.append(server.megabytes())
            seen = ", ".join(f"{count:,} × {reply}" for reply, count in sorted(replies.items()))
            waits = " | ".join(f"{probe.result() * 1000:.0f} ms" for probe in (health, other))
            print(f"| {name} | {peaks[-1]:.0f} MB | {waits} | {seen} |", flush=True)
            await asyncio.sleep(0.5)
            if not answers(server.port):
                raise SystemExit("it did not recover")
    if max(peaks) >= LIMIT_MB:
        raise SystemExit(f"a peak passed {LIMIT_MB} MB")


asyncio.run(main())
