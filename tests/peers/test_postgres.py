"""The store on Debian's PostgreSQL, directly and through its PgBouncer."""

import contextlib
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from postgres import Relay, pgbouncer_command
from support import BINARY, ROOT, SUM, TOKEN, call, eventually, run


@pytest.mark.parametrize("pool_mode", [None, "transaction"])
def test_the_stores_own_tests_pass_on_postgresql(postgres, start, monkeypatch, pool_mode):
    monkeypatch.setenv("TEST_POSTGRES_URL", postgres.address)
    if pool_mode:
        monkeypatch.setenv("TEST_POOLER_URL", pooler(postgres, start, pool_mode))
    chosen = ["accounts::", "audit::", "manage::", "production::", "sign_in::", "--skip", "audit::files"]
    command = ["cargo", "test", "--locked", "--test", "it", "--", *chosen]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_" in postgres.sql("SELECT datname FROM pg_database")


def pooler(postgres, start, pool_mode):
    command, port = pgbouncer_command(postgres, pool_mode)
    start(*command, port=port)
    return f"postgres://toolgate@127.0.0.1:{port}"


@pytest.fixture
def replica(toolgate, tmp_path):
    """Starts a gateway whose audit is at an address, with a tool that adds a line to the file `written`."""

    def replica(address):
        (tmp_path / "audit.toml").write_text(
            "audit.enabled = true\nrate_limit.per_minute = 0\n"
            f"store = {{ url = '{address}/postgres', secret = '{TOKEN}' }}\n"
            "commands.write = { description = 'Writes', run = ['sh', '-c', 'echo >> written'] }"
        )
        return toolgate("--config", "audit.toml")

    return replica


CLIENT = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False)


def result(gateway, name, arguments):
    return CLIENT.post(gateway.url + "/mcp", json=call(name, arguments)).json()["result"]


def writes(gateway):
    return not result(gateway, "write", {}).get("isError")


def outcomes(folder):
    lines = run(BINARY, "--config", "audit.toml", "audit", "--json", cwd=folder).stdout.splitlines()
    return [json.loads(line)["outcome"] for line in lines]


def test_write_tools_are_refused_while_postgresql_is_away(postgres, replica, tmp_path):
    gateway = replica(postgres.address)
    assert writes(gateway)
    postgres.stop()
    assert "the audit cannot record it" in result(gateway, "write", {})["content"][0]["text"]
    assert not result(gateway, "calculator", SUM).get("isError")
    postgres.start()
    eventually(lambda: outcomes(tmp_path) == ["ok", "audit_down", "ok"], "the records that were held back")
    assert writes(gateway)
    assert (tmp_path / "written").read_text() == "\n\n"


@pytest.mark.parametrize("pool_mode", ["session", "transaction"])
def test_thirty_callers_of_three_replicas_are_all_recorded_through_pgbouncer(
    postgres, start, replica, tmp_path, pool_mode
):
    address = pooler(postgres, start, pool_mode)
    gateways = [replica(address) for _ in range(3)]
    with ThreadPoolExecutor(30) as pool:
        assert all(pool.map(writes, gateways * 50))
    eventually(lambda: outcomes(tmp_path) == ["ok"] * 150, "every record")


def test_a_frozen_replica_holds_no_lock_and_the_others_go_on(postgres, replica):
    frozen, other = replica(postgres.address), replica(postgres.address)
    is_loading = True

    def load():
        while is_loading:
            writes(frozen)

    in_a_transaction = "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'"
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(load)
        try:
            for _ in range(20):
                assert writes(frozen)
                frozen.process.send_signal(signal.SIGSTOP)
                assert writes(other)
                assert postgres.sql(in_a_transaction) == "0\n"
                frozen.process.send_signal(signal.SIGCONT)
        finally:
            is_loading = False
            frozen.process.send_signal(signal.SIGCONT)


def test_a_commit_that_hangs_in_the_server_holds_up_no_other_replica(postgres, replica):
    slow, other = replica(postgres.address), replica(postgres.address)
    assert writes(slow)
    postgres.sql(
        "CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NEW; END';"
        "CREATE TRIGGER hang AFTER INSERT ON audit FOR EACH ROW WHEN (NEW.tool = 'hang') EXECUTE FUNCTION hang()"
    )
    CLIENT.post(slow.url + "/mcp", json=call("hang", {}))
    sleeping = "SELECT query_start FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def writes_during_one_hang():
        before = postgres.sql(sleeping)
        return before and writes(other) and postgres.sql(sleeping) == before

    eventually(writes_during_one_hang, "a write while the other commit hangs")


@pytest.mark.parametrize("when", ["idle", "in a commit"])
def test_a_connection_that_falls_silent_is_replaced(postgres, replica, tmp_path, when):
    with contextlib.closing(Relay(postgres.port)) as relay:
        gateway = replica(relay.address)
        assert writes(gateway)
        eventually(lambda: outcomes(tmp_path) == ["ok"], "the first record")
        if when == "idle":
            relay.silence_all()
        else:
            relay.silence_at = b"INSERT INTO audit"
            assert "did not answer within 10 seconds" in result(gateway, "write", {})["content"][0]["text"]
        assert writes(gateway)
        assert (tmp_path / "written").read_text() == "\n\n"
