"""Times audited write calls, and searches among a million records. It fails if the audit costs too much."""

import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import BINARY, GUARDED, ROOT, SUM, TOKEN, Running, ask, call, load, serving

# The least rate of audited write calls, as a part of the rate with the audit off.
MARK = 0.45
RECORDS = 1_000_000
ROUNDS = 5
# The child's calculator counts as a write tool, so each call is committed before it is sent.
SETTINGS = f"""
tools.disabled = ["*"]
[upstreams.child]
command = "{BINARY}"
args = ["--transport", "stdio"]
env.RUST_LOG = "warn"
prefix = ""
overrides.calculator.read_only = false
"""
SEARCHES = [
    "",
    "caller=key:user7",
    "caller=user1*",
    "tool=server3__tool53",
    "tool=server3__*",
    "tool=*tool1*&since=7d",
    "tool=*nothing*",
    "caller=key:user7&tool=server8__*",
    "caller=user1*&tool=server3__*&outcome=failed",
    "outcome=failed",
    "outcome=timeout",
]
# Thirty days of 50 callers and 200 tools. One call in 97 fails, and some pairs of caller and tool never occur.
FILL = f"""
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {RECORDS})
INSERT INTO audit SELECT -n, unixepoch() * 1000000 - ({RECORDS} - n) * 2592000, n, 'key:user' || (n % 50),
    'server' || (n % 10) || '__tool' || (n % 200), iif(n % 97, 'ok', 'tool_error'), 1000, (SELECT record FROM audit)
FROM numbers
"""


def get(server: Running, path: str, wanted: bytes) -> float:
    request = f"GET {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
    began = time.perf_counter()
    if not ask(server.port, request, wanted):
        raise SystemExit(f"{path} has no {wanted!r}")
    return (time.perf_counter() - began) * 1000


def calls_a_second(server: Running) -> tuple[float, int]:
    """The median rate, and the number of calls."""
    rounds = [load(server.port, call("calculator", SUM), "", 3) for _ in range(ROUNDS)]
    return median(it["calls"] * 1e6 / it["micros"] for it in rounds), sum(it["calls"] for it in rounds)


def main(folder: Path) -> None:
    (folder / "toolgate.toml").write_text(SETTINGS)
    command = [BINARY, "--config", str(folder / "toolgate.toml")]
    audited = GUARDED | {"TOOLGATE__AUDIT__ENABLED": "true", "TOOLGATE__STORE__URL": f"sqlite:{folder}/store.db"}
    with serving(command, GUARDED) as server:
        unaudited, _ = calls_a_second(server)
        print(f"With the audit off: {unaudited:,.0f} write calls a second")
    with serving(command, audited) as server, closing(sqlite3.connect(folder / "store.db", timeout=30)) as store:
        with store:
            store.execute(FILL)
        times = {query: max(get(server, f"/admin/audit?{query}", b'"next"') for _ in range(3)) for query in SEARCHES}
        print("Slowest of three searches, in ms:", json.dumps({key: round(ms) for key, ms in times.items()}, indent=1))
        scans = [get(server, f"/admin/audit?{query}", b'"next"') for query in ["contains=nowhere", "call=*reload*"]]
        print(f"The first page of a search of arguments, and of events: {scans[0]:.0f} and {scans[1]:.0f} ms")
        for since in ["1d", "31d"]:
            print(f"Totals of {since}: {get(server, f'/admin/audit/totals?since={since}', b'steps'):.0f} ms")
        rate, calls = calls_a_second(server)
        print(f"Audited: {rate:,.0f} write calls a second, in {server.megabytes():.0f} MB")
        if store.execute("SELECT COUNT(*) FROM audit").fetchone()[0] < RECORDS + calls:
            raise SystemExit("records are missing")
    if rate < MARK * unaudited:
        raise SystemExit(f"the mark is {MARK} times the rate with the audit off")


# The temporary folder may be in memory, where a commit costs nothing.
with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
    main(Path(scratch))
