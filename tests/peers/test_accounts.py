"""Logins to upstreams: the conformance suite, and a real SDK server in Chromium."""

import re

import httpx
from support import BINARY, HERE, NODE_BIN, PYTHON, drive, eventually, free_port, run, text

SETTINGS = """
tools.disabled = ["*"]
keys.ana = {{ token = "the-key-of-ana", tools = ["*"] }}
upstreams.notes = {{ url = "{notes}/mcp", oauth.per_caller = true }}

[oauth]
issuer = "{issuer}"
resource = "{gateway}/mcp"
console_client_id = "console"
groups.staff.tools = ["notes__*"]
"""


def test_the_client_scenarios_of_the_conformance_suite(tmp_path):
    command = f"{PYTHON} {HERE / 'clients/conformance.py'}"
    options = ["--command", command, "--requirements", "2026-07-28", "--timeout", "240000"]
    done = run(NODE_BIN / "conformance", "client", *options, cwd=tmp_path, seconds=600, TOOLGATE_BINARY=BINARY)
    assert len(re.findall(r"^✓ auth/", done.stdout, re.MULTILINE)) >= 25, done.stdout


def test_two_people_connect_their_own_accounts(start, toolgate, proxy, tmp_path):
    notes = start(PYTHON, HERE / "servers/notes.py", "{port}")
    issuer = start(PYTHON, HERE / "servers/issuer.py", "{port}")
    port = free_port()
    url = f"http://127.0.0.1:{port}/tools"
    (tmp_path / "team.toml").write_text(SETTINGS.format(notes=notes.url, issuer=issuer.url, gateway=url))
    gateway = toolgate("--config", "team.toml")
    proxy(gateway, prefix="/tools", port=port)

    def visit(page, credential, wish):
        return run("node", HERE / "clients/accounts.js", page, credential, wish, HOME=tmp_path).stdout.strip()

    def use(client, token, tool):
        steps = [["list_tools"], ["call_tool", tool, {}]]
        _, listed, result = drive(client, "http", url + "/mcp", *steps, token=token)
        assert [tool["name"] for tool in listed["tools"]] == [tool]
        return text(result)

    def link(client, token):
        return re.search(r"http\S+", use(client, token, "notes__connect"))[0]

    def books():
        return httpx.get(notes.url + "/books").json()

    ana = ("python", "the-key-of-ana")
    ben = ("typescript", visit(url + "/console/#accounts", "company:ben", "look"))
    link_of_ana = link(*ana)
    visit(link_of_ana, "company:ben", "refused")
    visit(link_of_ana, "the-key-of-ana", "Ana")
    visit(link(*ben), "company:ben", "Ben")

    def each_is_themselves():
        assert [use(*ana, "notes__whoami"), use(*ben, "notes__whoami")] == ["Ana", "Ben"]

    def until_both_have_refreshed():
        before = len(books()["refreshed"])
        eventually(lambda: each_is_themselves() or {"Ana", "Ben"} <= set(books()["refreshed"][before:]), "refreshes")

    until_both_have_refreshed()
    gateway.process.kill()
    gateway.process.wait()
    gateway.start()
    eventually(lambda: httpx.get(url + "/ready").status_code == 200, "the proxy")
    until_both_have_refreshed()

    visit(url + "/console/#accounts", "company:ben", "disconnect")
    assert link(*ben).startswith(url)
    assert use(*ana, "notes__whoami") == "Ana"
    assert books()["connected"] == ["Ana"]
