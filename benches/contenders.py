"""The rows of the benchmark: each server, its set-up and the request that it gets."""

import json
import sys
from dataclasses import dataclass, field, replace

from harness import BINARY, CONNECTIONS, GUARDED, ROOT, SUM, call

PEERS = ROOT / "benches/peers"
EXAMPLES = ROOT / "target/dist/examples"


@dataclass
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    body: bytes = call("calculator", SUM)
    headers: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    with_session: bool = False
    signs_in: bool = False
    # The name under which it offers the calculator.
    tool: str = "calculator"
    connections: int = CONNECTIONS
    # A runtime that compiles as it goes needs longer.
    warm_seconds: int = 1


def toolgate(name: str, settings: str, body: bytes = call("calculator", SUM)) -> Contender:
    return Contender(name, [BINARY, "--config", "settings.toml"], GUARDED, body, files={"settings.toml": settings})


def nginx(name: str, upstream: int, body: bytes = call("calculator", SUM)) -> Contender:
    settings = (PEERS / "nginx.conf").read_text().replace("{upstream}", str(upstream))
    return Contender(name, ["nginx", "-p", ".", "-c", "nginx.conf"], body=body, files={"nginx.conf": settings})


def forwarding(upstream: int, path: str) -> str:
    return f'tools.disabled = ["*"]\nupstreams.fixed = {{ url = "http://127.0.0.1:{upstream}{path}", prefix = "" }}'


TOOLGATE = Contender("toolgate", [BINARY], GUARDED)
MODERN_BODY = TOOLGATE.body.replace(
    b'"name"',
    b'"_meta":{"progressToken":1,"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
    b'"io.modelcontextprotocol/clientCapabilities":{}},"name"',
)
MODERN_HEADERS = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "calculator"}
RULE = '[[rules]]\ntools = ["calculator"]\npin = { operation = "add" }\nrequire = { a = { maximum = 50 } }'
LIST = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
REPORT = call("report", {})
CHILD = [BINARY, "--transport", "stdio"]
TO_CHILD = toolgate(
    "toolgate, to a stdio server",
    f'tools.disabled = ["*"]\n[upstreams.child]\ncommand = {json.dumps(BINARY)}\n'
    f'args = {json.dumps(CHILD[1:])}\nprefix = ""',
)
EXPRESS = ["node", str(PEERS / "express.js")]
PRODUCTION = {"NODE_ENV": "production"}
MCP_PROXY = ["node", str(PEERS / "node_modules/.bin/mcp-proxy"), "--host", "127.0.0.1", "--port", "{port}"]
MCP_PROXY += ["--server", "stream", "--no-eventStore", "--", *CHILD]


TEAM = """
store.url = "sqlite:store.db"
audit.enabled = true
sign_in = {{ enabled = true, client_id = "gate" }}
rules = [{{ tools = ["calculator"], require.a.maximum = 50, mask = ["secrets", "email", "card"] }}]
[oauth]
issuer = "{issuer}"
resource = "http://127.0.0.1:{{port}}/mcp"
groups.staff = {{ tools = ["*"], per_day = 1_000_000_000 }}
"""
FASTMCP = [str(ROOT / "target/peers/fastmcp/bin/python"), str(PEERS / "fastmcp_proxy.py")]
QUIET_FASTMCP = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
CONTEXTFORGE = [str(ROOT / "target/peers/contextforge/bin/python"), str(PEERS / "contextforge.py")]


def gateways(upstream: int, issuer: str) -> list[Contender]:
    """Each of these forwards a small call."""
    url = f"http://127.0.0.1:{upstream}/mcp"
    settings = forwarding(upstream, "/mcp")
    for_a_team = toolgate("toolgate, with a team's features", settings + TEAM.format(issuer=issuer))
    tool = "fixed-calculator"
    return [
        nginx("nginx, forwarding", upstream),
        toolgate("toolgate, forwarding", settings),
        replace(for_a_team, signs_in=True),
        Contender("FastMCP's proxy", [*FASTMCP, url], QUIET_FASTMCP, warm_seconds=4),
        Contender("ContextForge", [*CONTEXTFORGE, url], body=call(tool, SUM), tool=tool, warm_seconds=4),
    ]


def groups(upstream: int, issuer: str) -> list[list[Contender]]:
    """Each row is compared with the first of its group. `upstream` is the port of peers/fixed.py."""
    forwarders = gateways(upstream, issuer)
    return [
        [
            Contender("bare axum", [str(EXAMPLES / "floor")]),
            TOOLGATE,
            Contender("toolgate, 2026-07-28", [BINARY], GUARDED, MODERN_BODY, MODERN_HEADERS),
            toolgate("toolgate, under a rule", RULE),
            Contender("bare rmcp", [str(EXAMPLES / "bare-rmcp")]),
            Contender("Express, SDK defaults", EXPRESS, PRODUCTION | {"UNTUNED": "1"}, warm_seconds=8),
            Contender("Express, tuned", EXPRESS, PRODUCTION, warm_seconds=8),
            Contender("Express, one session", EXPRESS, PRODUCTION, with_session=True, warm_seconds=8),
            Contender("Python SDK", [sys.executable, str(PEERS / "python_sdk.py")], warm_seconds=8),
        ],
        [
            Contender("bare axum, one connection", [str(EXAMPLES / "floor")], connections=1),
            Contender("toolgate, one connection", [BINARY], GUARDED, connections=1),
        ],
        [replace(row, connections=16) for row in forwarders],
        [replace(row, name=f"{row.name} on one connection", connections=1) for row in forwarders[:2]],
        [nginx("nginx, 1.3 MB", upstream, REPORT), toolgate("toolgate, 1.3 MB", forwarding(upstream, "/mcp"), REPORT)],
        [TO_CHILD, Contender("mcp-proxy, to the same", MCP_PROXY, with_session=True, warm_seconds=8)],
        [toolgate("toolgate, list of 10,000 tools", forwarding(upstream, "/many"), LIST)],
    ]
