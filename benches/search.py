"""Times find_tools among 10,000 tools, by words and by meaning."""

import json
import random
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from harness import BINARY, ROOT, TOKEN, ask, call, post, serving

TOOLS, SEARCHES, DIMENSIONS = 10_000, 200, 384
# These are the words with the most synonyms, and so the slowest to search for.
WORDS = (ROOT / "src/catalog/search/vocabulary.txt").read_text().split()
VECTOR = [round(random.gauss(0, 1), 3) for _ in range(DIMENSIONS)]


class Embeddings(BaseHTTPRequestHandler):
    """Answers at once, so that the time is toolgate's own."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        body = json.dumps({"data": [{"embedding": VECTOR}] * len(texts)}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def sentence(length: int) -> str:
    return " ".join(random.choices(WORDS, k=length))


def operation() -> object:
    parameters = [{"name": sentence(1), "in": "query", "description": sentence(8)} for _ in range(4)]
    return {"get": {"operationId": sentence(3), "description": sentence(40), "parameters": parameters}}


def milliseconds(port: int, ranking: str) -> float | None:
    """The time of one search, if it was ranked in this way."""
    request = post(call("find_tools", {"query": sentence(8)}))
    began = time.perf_counter()
    reply = ask(port, request, f'"ranking":"{ranking}"'.encode())
    return (time.perf_counter() - began) * 1000 if reply else None


def measure(ranking: str, environment: dict[str, str]) -> None:
    with serving([BINARY], environment) as server:
        deadline = time.monotonic() + 60
        while milliseconds(server.port, ranking) is None:
            if time.monotonic() > deadline:
                raise SystemExit(f"no search was ranked by {ranking}")
            time.sleep(0.2)
        times = [milliseconds(server.port, ranking) or float("inf") for _ in range(SEARCHES)]
        print(f"By {ranking}: median {median(times):.1f} ms, slowest {max(times):.1f} ms, {server.megabytes():.0f} MB")


def main() -> None:
    random.seed(1)
    embeddings = ThreadingHTTPServer(("127.0.0.1", 0), Embeddings)
    threading.Thread(target=embeddings.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{embeddings.server_port}"
    with tempfile.TemporaryDirectory() as folder:
        document = Path(folder) / "api.json"
        document.write_text(json.dumps({"openapi": "3.1.0", "paths": {f"/{n}": operation() for n in range(TOOLS)}}))
        environment = {
            "ACCESS_TOKEN": TOKEN,
            "TOOLGATE__RATE_LIMIT__PER_MINUTE": "0",
            "TOOLGATE__TOOLS__DISCOVERY": "search",
            "TOOLGATE__UPSTREAMS__API__OPENAPI": str(document),
            "TOOLGATE__UPSTREAMS__API__BASE_URL": url,
        }
        measure("words", environment)
        measure("meaning", environment | {"TOOLGATE__EMBEDDINGS__BASE_URL": url})


main()
