"""Measures how fast all masks together read a result, by a call's CPU with and without them. Fails if not linear."""

import json
import random
import statistics
import tempfile
from pathlib import Path

from harness import BINARY, GUARDED, ROOT, Running, ask, call, post, serving

# A result of ten times the size may cost this much more for each byte. With its square, that would be ten.
MAX_GROWTH = 3.0
SMALL, LARGE = 800_000, 8_000_000
ROUNDS = 5
SETTINGS = """
tools.timeout_secs = 600
commands.plain = { description = "Reads", run = ["cat", "{path}"], arguments.path.type = "string", read_only = true }
commands.masked = { description = "Reads", run = ["cat", "{path}"], arguments.path.type = "string", read_only = true }
[[rules]]
tools = ["masked"]
mask = ["secrets", "email", "phone", "card", "iban", "ssn", { pattern = 'EMP-\\d{6}' }]
mask_fields = ["salary"]
"""


def rows() -> str:
    """JSON as an API sends it, in which one row in fifty has something to mask."""
    chance = random.Random(1)
    made = [
        {"id": n, "name": f"item {n}", "price": n / 4, "note": "ana@example.com" if chance.random() < 0.02 else "none"}
        for n in range(10_000)
    ]
    return json.dumps(made) + "\n"


USUAL = {"the manual": "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))), "rows of JSON": rows()}
# Each of these begins a match everywhere, and completes few or none.
HOSTILE = {"digits": "1", "groups": "4111 ", "at signs": "a@", "escapes": "\\", "brackets": "[", "keys": "-----BEGIN "}


def cpu_for(gateway: Running, tool: str, file: Path, calls: int) -> float:
    before = gateway.cpu_seconds()
    for _ in range(calls):
        if ask(gateway.port, post(call(tool, {"path": str(file)})), b"THE END") is None:
            raise SystemExit(f"{tool} did not give all of {file}")
    return gateway.cpu_seconds() - before


def speed(gateway: Running, folder: Path, text: str, size: int) -> float:
    """Megabytes for each second of CPU that the masks add."""
    file = folder / "result"
    file.write_text(text * (size // len(text)) + " THE END")
    calls = 2 * LARGE // size
    added = [cpu_for(gateway, "masked", file, calls) - cpu_for(gateway, "plain", file, calls) for _ in range(ROUNDS)]
    return file.stat().st_size * calls / 1e6 / max(statistics.median(added), 0.01)


def main() -> None:
    missed = []
    command = [BINARY, "--config", "config.toml"]
    with serving(command, GUARDED, files={"config.toml": SETTINGS}) as gateway, tempfile.TemporaryDirectory() as folder:
        for name, text in (USUAL | HOSTILE).items():
            small, large = (speed(gateway, Path(folder), text, size) for size in (SMALL, LARGE))
            print(f"{name}: {small:,.0f} MB a second in results of 0.8 MB, and {large:,.0f} in those of 8 MB")
            if large < small / MAX_GROWTH:
                missed.append(f"{name} takes more than linear time")
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
