"""Compares the cost of a call with a sign-in's token and with a key, on one server. It fails at a missed mark."""

import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from harness import BINARY, GUARDED, ROOT, SUM, TOKEN, Running, call, free_port, load, serving

ROUNDS = 21
MARK = 1.1
REDIRECT = "http://127.0.0.1:1/callback"
# RFC 7636's example.
VERIFIER, CHALLENGE = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
SETTINGS = """
store.url = "sqlite:store.db"
sign_in = {{ enabled = true, client_id = "gate" }}
oauth = {{ issuer = "{issuer}", resource = "http://127.0.0.1:{{port}}/mcp", groups.staff.tools = ["*"] }}
"""


def sign_in(port: int, key: str) -> str:
    """An access token for this key or, with none, for a person."""
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/oauth", trust_env=False) as browser:
        client = {"client_id": browser.post("/register", json={"redirect_uris": [REDIRECT]}).json()["client_id"]}
        request = {"response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        sealed = re.findall('name="request" value="(.*?)"', browser.get("/authorize", params=client | request).text)[0]
        page = browser.post("/authorize", data={"request": sealed, "decision": "allow", "token": key})
        if not key:
            page = browser.post(page.headers["location"], data={"login": "ana"})
            page = browser.get(page.headers["location"])
        code = httpx.URL(page.headers["location"]).params["code"]
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
        return str(browser.post("/token", data=client | form).json()["access_token"])


def micros_a_call(gateway: Running, token: str) -> float:
    before = gateway.cpu_seconds()
    calls = load(gateway.port, call("calculator", SUM), f"Authorization: Bearer {token}\r\n", 1)["calls"]
    return (gateway.cpu_seconds() - before) * 1e6 / calls


@contextmanager
def mock_issuer() -> Iterator[str]:
    """Runs the tests' issuer, and yields its URL once it answers."""
    port = free_port()
    command = [sys.executable, str(ROOT / "tests/peers/servers/issuer.py"), str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as issuer:
        try:
            while issuer.poll() is None and not listens(port):
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            issuer.kill()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    command = ["taskset", "-c", str(server_core), BINARY, "--config", "config.toml"]
    with mock_issuer() as issuer:
        files = {"config.toml": SETTINGS.format(issuer=issuer)}
        with serving(command, GUARDED, files=files) as gateway:
            os.sched_setaffinity(0, {load_core})
            tokens = [TOKEN, sign_in(gateway.port, TOKEN), sign_in(gateway.port, "")]
            rounds = [[micros_a_call(gateway, token) for token in tokens] for _ in range(ROUNDS)]
    ratios = [statistics.median(costs[place] / costs[0] for costs in rounds) for place in (1, 2)]
    print(f"a key: {statistics.median(costs[0] for costs in rounds):.1f} µs of CPU a call")
    print(f"a key's sign-in: {ratios[0]:.3f} times that; a person's: {ratios[1]:.3f}")
    if max(ratios) > MARK:
        raise SystemExit(f"the mark is {MARK}")


if __name__ == "__main__":
    main()
