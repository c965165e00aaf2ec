import json
import tempfile

import pytest
from postgres import Postgres
from support import BINARY, ROOT, TOKEN, Server


@pytest.fixture
def start(tmp_path):
    servers = []

    def start(*command, port=None, **environment):
        servers.append(Server(tmp_path, command, environment, port))
        return servers[-1]

    yield start
    for server in reversed(servers):
        server.stop()


@pytest.fixture
def toolgate(start):
    def toolgate(*arguments, **environment):
        return start(BINARY, *arguments, **{"PORT": "{port}", "ACCESS_TOKEN": TOKEN} | environment)

    return toolgate


@pytest.fixture
def gateway_for(toolgate, tmp_path):
    def gateway_for(servers, **environment):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return toolgate("--mcp-config", "mcp.json", **environment)

    return gateway_for


@pytest.fixture
def proxy(start, tmp_path):
    """Caddy with a shipped configuration, changed only to listen on loopback."""

    def proxy(*gateways, prefix="", port=None):
        name = "Caddyfile" if len(gateways) == 1 else "Caddyfile.replicas"
        config = tmp_path / "Caddyfile"
        config.write_text(
            (ROOT / "config" / name).read_text().replace("admin off", "admin off\n\tdefault_bind 127.0.0.1")
        )
        upstreams = " ".join(f"127.0.0.1:{gateway.port}" for gateway in gateways)
        environment = {"PROXY_ADDRESS": ":{port}", "PROXY_UPSTREAMS": upstreams, "PROXY_PREFIX": prefix}
        if len(gateways) == 2:
            environment["PROXY_REPLICA_A"], environment["PROXY_REPLICA_B"] = upstreams.split()
        return start("caddy", "run", "--config", config, port=port, **environment)

    return proxy


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        yield server
        server.stop()
