"""Measures what idle children cost, and what a sandbox adds to a start. It fails at a missed mark."""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BINARY, GUARDED, ROOT, TOKEN, Running, ask, call, post, serving

NODE_BIN = ROOT / "tests/peers/node_modules/.bin"
PYTHON_BIN = ROOT / "target/peers/python-git/bin"
SERVERS = {
    "everything": [f"{NODE_BIN}/mcp-server-everything"],
    "fs": [f"{NODE_BIN}/mcp-server-filesystem", "."],
    "git": [f"{PYTHON_BIN}/mcp-server-git"],
    "memory": [f"{NODE_BIN}/mcp-server-memory"],
    "time": [f"{PYTHON_BIN}/mcp-server-time"],
}
CALLERS = 60
CALLING = 3
STARTS = 100
LIST = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()


def settings() -> str:
    lines = [f"keys.k{n} = {{ token = '{TOKEN}-{n}', tools = ['*'] }}" for n in range(CALLERS)]
    for name, (command, *args) in SERVERS.items():
        lines.append(f"upstreams.{name} = {{ command = '{command}', args = {json.dumps(args)} }}")
    for name, sandbox in {"free": ", sandbox = false", "usual": "", "boxed": ", sandbox = true"}.items():
        lines.append(f"commands.{name} = {{ description = 'Starts', run = ['echo', 'started']{sandbox} }}")
    return "\n".join(lines)


def timed(gateway: Running, body: bytes, wanted: bytes, caller: int = 0) -> float:
    """The milliseconds until a caller has a reply that holds `wanted`."""
    request = post(body).replace(TOKEN.encode(), f"{TOKEN}-{caller}".encode())
    began = time.perf_counter()
    if not ask(gateway.port, request, wanted):
        raise SystemExit(f"the reply to {body!r} lacks {wanted!r}")
    return (time.perf_counter() - began) * 1000


def descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listed in lists for child in listed.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


def megabytes_in_all(gateway: Running) -> float:
    return sum(Running(pid, 0, 0).megabytes("VmRSS") for pid in [gateway.pid, *descendants(gateway.pid)])


def running_servers(gateway: Running) -> int:
    return sum(b"mcp-server" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in descendants(gateway.pid))


def main() -> None:
    last_tool = b"time__convert_time"
    with tempfile.TemporaryDirectory() as home:
        environment = GUARDED | {"HOME": home}
        command = ["env", "--chdir", home, BINARY, "--config", "config.toml"]
        (Path(home) / "config.toml").write_text(settings())
        with serving(command, environment) as gateway:
            timed(gateway, LIST, last_tool)
            awake = megabytes_in_all(gateway)
            time.sleep(1)
        with serving(command, environment) as gateway, ThreadPoolExecutor(CALLERS) as pool:
            first_list = timed(gateway, LIST, last_tool)
            idle = megabytes_in_all(gateway)
            list(pool.map(lambda caller: timed(gateway, LIST, last_tool, caller), range(CALLERS)))
            now = call("time__get_current_time", {"timezone": "UTC"})
            list(pool.map(lambda caller: timed(gateway, now, b"datetime", caller), range(CALLING)))
            children = running_servers(gateway)
            free, usual, boxed = (
                statistics.median(timed(gateway, call(name, {}), b"started") for _ in range(STARTS))
                for name in ("free", "usual", "boxed")
            )
    print(f"Five servers, just listed for the first time: {awake:.0f} MB in all")
    print(f"The first list after a restart: {first_list:.0f} ms")
    print(f"A start: {free:.1f} ms unconfined, {usual:.1f} by default, {boxed:.1f} in a sandbox")
    marks = {
        f"Five servers, idle after a restart: {idle:.0f} MB in all": idle < 30,
        f"{CALLERS} callers list, and {CALLING} call: {children} children": children == CALLING,
    }
    for figure, is_met in marks.items():
        print(figure + ("" if is_met else ", which misses its mark"))
    if not all(marks.values()):
        raise SystemExit(1)


main()
