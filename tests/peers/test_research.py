"""fetch and search_site on Python's documentation, from Debian's python3-doc."""

import html
import re
from pathlib import Path

import httpx
import pytest
from support import PYTHON, call, text

DOCS = Path("/usr/share/doc/python3/html")
# Each question, and words from the passage that answers it. The pairs are model-labelled.
QUESTIONS = [
    ("How do I pretty-print JSON with an indent?", "will be pretty-printed with that indent level|indent=4"),
    ("What is the default maxsize of lru_cache?", "maxsize=128"),
    ("How do I create a virtual environment?", "-m venv"),
    ("How do I run a coroutine with a timeout in asyncio?", "wait_for|asyncio.timeout"),
    ("How to recursively delete a directory tree?", "rmtree"),
    ("What does the walrus operator do?", "assigns an `?.?expression|assigns values to variables"),
    ("How do I read a CSV file into dictionaries?", "DictReader"),
    ("Which exception is raised when subprocess.run times out?", "TimeoutExpired"),
    ("How do I make a dataclass immutable?", "frozen=True|`frozen`: If true"),
    ("How do I generate a secure random token?", "token_hex|token_urlsafe|token_bytes"),
]


@pytest.fixture
def ask(start, toolgate):
    assert (DOCS / "index.html").exists(), "python3-doc is not installed"
    site = start(PYTHON, "-m", "http.server", "{port}", "--bind", "127.0.0.1", "--directory", DOCS)
    gateway = toolgate(ACCESS_TOKEN="", TOOLGATE__FETCH__ALLOW_NETWORKS="127.0.0.1")

    def ask(tool, path, **arguments):
        message = call(tool, {"url": site.url + path, **arguments})
        return text(httpx.post(gateway.url + "/mcp", json=message, timeout=70, trust_env=False).json()["result"])

    return ask


def test_every_signature_and_code_block_survives(ask):
    markdown = ask("fetch", "/library/json.html", max_length=100000)
    source = (DOCS / "library/json.html").read_text()
    signatures = re.findall(r'<dt class="sig.*?</dt>', source, re.DOTALL)
    blocks = re.findall(r"<pre>.*?</pre>", source, re.DOTALL)
    assert len(signatures) > 20 and len(blocks) > 10
    for part in signatures + blocks:
        plain = html.unescape(re.sub("<[^>]*>|¶", "", part))
        assert " ".join(plain.split()) in " ".join(markdown.split())
    assert markdown.count("```") == 2 * len(blocks)


def test_one_call_finds_the_answering_passage(ask):
    answers = [(q, words, ask("search_site", "/index.html", query=q)) for q, words in QUESTIONS]
    assert all(len(answer) < 5000 for _, _, answer in answers)
    missed = [question for question, words, answer in answers if not re.search(words, answer)]
    print(f"{len(QUESTIONS) - len(missed)} of {len(QUESTIONS)}; missed: {missed}")
    assert len(missed) <= 2, missed
