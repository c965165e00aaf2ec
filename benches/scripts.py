"""Measures code mode: what a model would be shown for three tasks, and what a script costs. Fails at a missed mark.

No model runs. Each task is done by the fewest calls that could do it, in a search view and in a code view.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from harness import BINARY, GUARDED, ROOT, SUM, TOKEN, Running, free_port, serving

# The default code.max_running, times code.memory_bytes and what a process needs beside its heap.
STATED_MEGABYTES = 16 * (134 + 16)
SETTINGS = """
views = {{ search.discovery = "search", code.discovery = "code" }}
upstreams.fs = {{ command = "{server}", args = ["{folder}"] }}
requests.orders = {{ description = "Lists the orders", url = "http://127.0.0.1:{api}/orders.json" }}
"""
ROWS = [{"id": n, "name": f"Customer {n}", "overdue": n % 4000 == 7, "note": "x" * 30} for n in range(20_000)]
ORDERS = [{"order": n, "customer": n % 500, "cents": n * 7} for n in range(2000)]
NAMES = {str(n): f"Customer {n}" for n in range(500)}
LINKS = 30


class Conversation:
    """Counts the turns of one task, and the bytes of the tool list, the arguments and the results' text."""

    def __init__(self, gateway: Running, view: str) -> None:
        self.client = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False)
        self.url = f"http://127.0.0.1:{gateway.port}/mcp/{view}"
        self.turns = 0
        self.bytes = len(json.dumps(self.ask("tools/list", {})["tools"]))

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.client.post(self.url, json=message, headers={"Accept": "application/json"}).json()["result"]

    def call(self, name: str, /, **arguments: object) -> str:
        text = "".join(
            part["text"] for part in self.ask("tools/call", {"name": name, "arguments": arguments})["content"]
        )
        self.turns += 1
        self.bytes += len(json.dumps(arguments)) + len(text.encode())
        return text

    def use(self, tool: str, **arguments: object) -> Any:
        return json.loads(self.call("call_tool", name=tool, arguments=arguments))


def compare_tasks(gateway: Running, folder: Path) -> None:
    def read(talk: Conversation, name: str) -> Any:
        return talk.use("fs__read_text_file", path=f"{folder}/{name}")

    def follow_links(talk: Conversation) -> Any:
        name = "link-0"
        for _ in range(LINKS):
            name = read(talk, name)
        return [name]

    def join(talk: Conversation) -> Any:
        names = read(talk, "names")
        return [names[str(order["customer"])] for order in talk.use("orders") if order["cents"] > 13_970]

    reading = f"tools.fs__read_text_file({{path: `{folder}/${{name}}`}})"
    reader = f"const read = async name => JSON.parse((await {reading}).content);"
    tasks: list[tuple[str, str, Callable[[Conversation], Any], str]] = [
        (
            "five rows of 2 MB",
            "read a text file",
            lambda talk: [row for row in read(talk, "rows") if row["overdue"]],
            "return (await read('rows')).filter(row => row.overdue)",
        ),
        (
            "30 dependent calls",
            "read a text file",
            follow_links,
            f"let name = 'link-0'; for (let n = 0; n < {LINKS}; n++) name = await read(name); return [name]",
        ),
        (
            "an API joined with a file",
            "list orders, read a text file",
            join,
            "const [names, orders] = await Promise.all([read('names'), tools.orders()]);"
            "return orders.result.filter(order => order.cents > 13970).map(order => names[order.customer])",
        ),
    ]
    for title, query, by_search, code in tasks:
        searching, coding = Conversation(gateway, "search"), Conversation(gateway, "code")
        for talk in (searching, coding):
            talk.call("find_tools", query=query)
        wanted, got = by_search(searching), coding.call("run_code", code=reader + code)
        if not wanted or not got.startswith("[") or json.loads(got) != wanted:
            raise SystemExit(f"{title}: the script gave {got}")
        print(
            f"{title}: {searching.turns} turns and {searching.bytes:,} bytes by search,"
            f" and {coding.turns} turns and {coding.bytes:,} bytes by code"
        )


def median_seconds(talk: Conversation, code: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        if (answer := talk.call("run_code", code=code)) != "1":
            raise SystemExit(answer)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def megabytes_of_scripts(gateway: Running) -> tuple[int, float]:
    """How many scripts run, and the memory that they and the gateway have together."""
    found = subprocess.run(["pgrep", "-P", str(gateway.pid), "-f", "run-script"], capture_output=True, check=False)
    scripts = [int(pid) for pid in found.stdout.split()]
    total = 0.0
    for pid in [gateway.pid, *scripts]:
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024 / 1e6
    return len(scripts), total


def peak_of_30(gateway: Running, code: str) -> float:
    peak = 0.0
    with ThreadPoolExecutor(30) as pool:
        runs = [pool.submit(Conversation(gateway, "code").call, "run_code", code=code) for _ in range(30)]
        while not all(run.done() for run in runs):
            peak = max(peak, megabytes_of_scripts(gateway)[1])
    if any(run.result() != "1" for run in runs):
        raise SystemExit({run.result() for run in runs})
    return peak


def measure_costs(gateway: Running) -> list[str]:
    talk = Conversation(gateway, "code")
    trivial = median_seconds(talk, "return 1", 200)
    calls = median_seconds(talk, f"for (let n = 0; n < 500; n++) await tools.calculator({SUM}); return 1", 21)
    inner_micros = (calls - trivial) / 500 * 1e6
    wait = "await new Promise(go => setTimeout(go, 3000)); return 1"
    fill = "const all = Array.from({ length: 130 }, () => new Uint8Array(1e6).fill(1));"
    idle, full = peak_of_30(gateway, wait), peak_of_30(gateway, fill + wait)
    print(f"a trivial script: {trivial * 1000:.1f} ms; an inner call: {inner_micros:.0f} µs")
    print(f"30 scripts at once, with the gateway: {idle:.0f} MB if they wait, and {full:.0f} MB if each fills its heap")
    marks = {
        f"30 scripts within {STATED_MEGABYTES} MB": full < STATED_MEGABYTES,
        "no process once they have ended": megabytes_of_scripts(gateway)[0] == 0,
    }
    return [mark for mark, is_met in marks.items() if not is_met]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        links = {f"link-{n}": f"link-{n + 1}" for n in range(LINKS)}
        for file, value in {"rows": ROWS, "orders.json": ORDERS, "names": NAMES, **links}.items():
            (folder / file).write_text(json.dumps(value))
        command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
        api = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        server = ROOT / "tests/peers/node_modules/.bin/mcp-server-filesystem"
        files = {"config.toml": SETTINGS.format(server=server, folder=folder, api=port)}
        try:
            with serving([BINARY, "--config", "config.toml"], GUARDED, files=files) as gateway:
                compare_tasks(gateway, folder)
                missed = measure_costs(gateway)
        finally:
            api.kill()
    if missed:
        raise SystemExit("missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
