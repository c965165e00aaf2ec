"""Approvals and reviews with real servers, an official client and Chromium."""

import json
from concurrent.futures import ThreadPoolExecutor

from support import HERE, NODE_BIN, ROOT, TOKEN, drive, run, text

SETTINGS = """
audit.enabled = true
store.url = "sqlite:state/store.db"
approvals.wait_secs = 300
keys.agent = {{ token = "the-token-of-the-agent", tools = ["fs__*"] }}
keys.bo = {{ token = "the-token-of-bo", tools = ["calculator"] }}
keys.boss = {{ token = "the-token-of-the-boss", tools = ["*"], admin = true, manage = true }}
upstreams.fs = {{ command = "{server}", args = ["{folder}"] }}
upstreams.notes = {{ openapi = "notes.json", base_url = "http://127.0.0.1:1", review = true }}
[[rules]]
tools = ["fs__edit_file"]
approve = ["key:bo"]
"""


def test_a_write_waits_until_a_second_person_approves_it_in_chromium(toolgate, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "files").mkdir()
    ledger = tmp_path / "files/ledger"
    ledger.write_text("END")
    paths = {"/notes": {"get": {"operationId": "list", "description": "Lists the notes."}}}
    (tmp_path / "notes.json").write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "Notes"}, "paths": paths}))
    settings = SETTINGS.format(server=NODE_BIN / "mcp-server-filesystem", folder=ledger.parent)
    (tmp_path / "toolgate.toml").write_text(settings)
    gateway = toolgate("--config", "toolgate.toml")
    edit = {"path": str(ledger), "edits": [{"oldText": "END", "newText": "paid \u202e99\nEND"}]}
    with ThreadPoolExecutor() as pool:
        step = ["call_tool", "fs__edit_file", edit]
        agent = pool.submit(drive, "python", "http", gateway.url + "/mcp", step, token="the-token-of-the-agent")
        places = {"GATEWAY": gateway.url, "SCREENSHOTS": ROOT / "target/screenshots"}
        run("node", HERE / "console/deciding.js", cwd=tmp_path, seconds=300, TOKEN=TOKEN, HOME=tmp_path, **places)
        assert "+paid" in text(agent.result()[1])
    assert ledger.read_text() == "paid \u202e99\nEND"
