"""The store on Debian's PostgreSQL."""

import json
import subprocess

import httpx
from support import BINARY, ROOT, SUM, TOKEN, call, eventually, run


def test_the_stores_own_tests_pass_on_postgresql(postgres, monkeypatch):
    monkeypatch.setenv("TEST_POSTGRES_URL", postgres.address)
    command = ["cargo", "test", "--locked", "--test", "it", "--", "accounts::", "audit::"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_" in postgres.sql("SELECT datname FROM pg_database")


def test_write_tools_are_refused_while_postgresql_is_away(postgres, toolgate, tmp_path):
    (tmp_path / "audit.toml").write_text(
        f"audit.enabled = true\nstore = {{ url = '{postgres.address}/postgres', secret = '{TOKEN}' }}\n"
        "commands.write = { description = 'Writes', run = ['sh', '-c', 'echo >> written'] }"
    )
    gateway = toolgate("--config", "audit.toml")

    def result(name, arguments):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return httpx.post(gateway.url + "/mcp", json=call(name, arguments), headers=headers, timeout=30).json()[
            "result"
        ]

    def outcomes():
        lines = run(BINARY, "--config", "audit.toml", "audit", "--json", cwd=tmp_path).stdout.splitlines()
        return [json.loads(line)["outcome"] for line in lines]

    assert not result("write", {}).get("isError")
    postgres.stop()
    assert "the audit cannot record it" in result("write", {})["content"][0]["text"]
    assert not result("calculator", SUM).get("isError")
    postgres.start()
    eventually(lambda: outcomes() == ["ok", "audit_down", "ok"], "the records that were held back")
    assert not result("write", {}).get("isError")
    assert (tmp_path / "written").read_text() == "\n\n"
