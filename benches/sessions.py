"""Gives each of 200 callers a session of their own with one URL upstream. It fails if memory reaches 100 MB."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BINARY, SUM, TOKEN, ask, call, post, serving

CALLERS = 200
CALLS_EACH = 20
LIMIT_MB = 100


def settings(upstream_port: int) -> str:
    keys = "".join(f"keys.k{n} = {{ token = '{TOKEN}-{n}', tools = ['*'] }}\n" for n in range(CALLERS))
    return (
        f"{keys}[upstreams.up]\nurl = 'http://127.0.0.1:{upstream_port}/mcp'\nmax_sessions = {CALLERS}\n"
        f"headers = {{ Authorization = 'Bearer {TOKEN}', X-User = '${{caller.id}}' }}\n"
    )


def use(port: int, caller: int) -> None:
    request = post(call("up__calculator", SUM)).replace(TOKEN.encode(), f"{TOKEN}-{caller}".encode())
    if not all(ask(port, request, b"Result = 5") for _ in range(CALLS_EACH)):
        raise SystemExit("a wrong answer")


def main() -> None:
    environment = {"ACCESS_TOKEN": TOKEN, "TOOLGATE__RATE_LIMIT__PER_MINUTE": "0"}
    with serving([BINARY], environment) as upstream, tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "toolgate.toml"
        config.write_text(settings(upstream.port))
        with serving([BINARY, "--config", str(config)], environment) as gateway, ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(use, [gateway.port] * CALLERS, range(CALLERS)))
            scrape = f"GET /metrics HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
            metrics = ask(gateway.port, scrape, b"toolgate_upstream_up{") or b""
            found = re.search(rb'toolgate_upstream_sessions{upstream="up"} (\d+)', metrics)
            sessions = int(found[1]) if found else 0
            if sessions < CALLERS:
                raise SystemExit(f"there are only {sessions} sessions")
            peak = gateway.megabytes()
    print(f"{CALLERS} callers with {sessions} sessions: {peak:.0f} MB at the peak")
    if peak >= LIMIT_MB:
        raise SystemExit(f"memory reached {LIMIT_MB} MB")


main()
