"""Counts the questions that search_site answers on three manuals. It fails below 80%.

The argument is a folder into which `dpkg-deb -x` has unpacked Debian's mkdocs-doc, cmake-doc and octave-doc. Each line
of unseen-questions.tsv has a site, a question, and a pattern that its answer must match. Only the total is printed,
since the figure means nothing once the questions have been used for tuning.
"""

import json
import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from harness import BINARY, GUARDED, ROOT, TOKEN, call, serving

FOLDERS = {"mkdocs": "mkdocs/html", "cmake": "cmake-data/html", "octave": "octave/octave.html"}
MIN_SHARE = 0.8


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def serve(folder: Path) -> str:
    """Serves a manual on loopback, and returns the URL of its first page."""
    if not (folder / "index.html").exists():
        raise SystemExit(f"{folder} has no index.html")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/index.html"


def answer(port: int, start: str, question: str) -> str:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{port}/mcp", call("search_site", {"url": start, "query": question}), headers)
    with build_opener(ProxyHandler({})).open(request) as reply:
        text: str = json.load(reply)["result"]["content"][0]["text"]
    return text.replace("\\", "")


def main(unpacked: Path) -> None:
    starts = {site: serve(unpacked / "usr/share/doc" / folder) for site, folder in FOLDERS.items()}
    cases = [line.split("\t") for line in (ROOT / "benches/unseen-questions.tsv").read_text().splitlines()]
    answered = 0
    with serving([BINARY], GUARDED | {"TOOLGATE__FETCH__ALLOW_NETWORKS": "127.0.0.1"}) as server:
        for site, question, pattern in cases:
            answered += bool(re.search(pattern, answer(server.port, starts[site], question), re.DOTALL))
    print(f"{answered} of {len(cases)} answered")
    if answered < MIN_SHARE * len(cases):
        raise SystemExit(f"wanted {MIN_SHARE:.0%}")


if len(sys.argv) != 2:
    raise SystemExit(__doc__)
main(Path(sys.argv[1]))
