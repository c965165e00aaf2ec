"""Counts the questions that search_site answers on real manuals. It fails below 75%.

    sites.py FOLDER [unseen | held-out | tuning] [EMBEDDINGS_URL]

FOLDER is where `dpkg-deb -x` has unpacked Debian's packages of the manuals; a missing one is named. Each line of
SET-questions.tsv has a site, a question, and a pattern that its answer must match. Misses are printed only for the
tuning set, since the other figures mean nothing once their questions have been used for tuning.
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

# Each site's package, and its first page under usr/share/doc.
SITES = {
    "ant": ("ant-doc", "ant/manual/index.html"),
    "asymptote": ("asymptote-doc", "asymptote/html/index.html"),
    "borg": ("borgbackup-doc", "borgbackup/html/index.html"),
    "celery": ("python-celery-doc", "python-celery-doc/html/index.html"),
    "cmake": ("cmake-doc", "cmake-data/html/index.html"),
    "doxygen": ("doxygen-doc", "doxygen/html/index.html"),
    "drf": ("python-djangorestframework-doc", "python3-djangorestframework/html/index.html"),
    "gnuplot": ("gnuplot-doc", "gnuplot/htmldocs/index.html"),
    "markdown": ("python-markdown-doc", "python-markdown-doc/docs/index.html"),
    "maxima": ("maxima-doc", "maxima-doc/html/maxima_toc.html"),
    "mkdocs": ("mkdocs-doc", "mkdocs/html/index.html"),
    "node": ("nodejs-doc", "nodejs/api/index.html"),
    "octave": ("octave-doc", "octave/octave.html/index.html"),
    "pandas": ("python-pandas-doc", "python-pandas-doc/html/index.html"),
    "postfix": ("postfix-doc", "postfix/html/index.html"),
    "postgres": ("postgresql-doc-15", "postgresql-doc-15/html/index.html"),
    "pytest": ("python-pytest-doc", "python-pytest-doc/html/index.html"),
    "python": ("python3.11-doc", "python3.11/html/index.html"),
    "scrapy": ("python-scrapy-doc", "python-scrapy-doc/html/index.html"),
    "sphinx": ("sphinx-doc", "sphinx-doc/html/index.html"),
    "zsh": ("zsh-doc", "zsh-common/html/index.html"),
}
MIN_SHARE = 0.75
MODEL = "all-MiniLM-L6-v2"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def serve(unpacked: Path, site: str) -> str:
    """Serves a manual on loopback, and returns the URL of its first page."""
    package, path = SITES[site]
    first = unpacked / "usr/share/doc" / path
    if not first.exists():
        raise SystemExit(f"{first} is missing: unpack the package {package}")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(first.parent)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/{first.name}"


def answer(port: int, start: str, question: str) -> str:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{port}/mcp", call("search_site", {"url": start, "query": question}), headers)
    with build_opener(ProxyHandler({})).open(request) as reply:
        text: str = json.load(reply)["result"]["content"][0]["text"]
    return text.replace("\\", "")


def main(unpacked: str, kind: str = "unseen", embeddings: str | None = None) -> None:
    cases = [line.split("\t") for line in (ROOT / f"benches/{kind}-questions.tsv").read_text().splitlines()]
    starts = {site: serve(Path(unpacked), site) for site in {case[0] for case in cases}}
    settings = GUARDED | {"TOOLGATE__FETCH__ALLOW_NETWORKS": "127.0.0.1"}
    if embeddings:
        settings |= {"TOOLGATE__EMBEDDINGS__BASE_URL": embeddings, "TOOLGATE__EMBEDDINGS__MODEL": MODEL}
    answered = 0
    with serving([BINARY], settings) as server:
        for site, question, pattern in cases:
            if re.search(pattern, answer(server.port, starts[site], question), re.DOTALL):
                answered += 1
            elif kind == "tuning":
                print("missed:", site, question)
    print(f"{answered} of {len(cases)} answered")
    if answered < MIN_SHARE * len(cases):
        raise SystemExit(f"wanted {MIN_SHARE:.0%}")


if not 2 <= len(sys.argv) <= 4:
    raise SystemExit(__doc__)
main(*sys.argv[1:])
