"""OAuth with a real client, and the metrics under Prometheus's own checker."""

import re
import subprocess

import httpx
import pytest
from support import HERE, PYTHON, SUM, TOKEN, drive, eventually, free_port, text


@pytest.mark.parametrize("prefix", ["", "/tools"])
def test_a_real_client_finds_the_issuer_from_our_401(start, toolgate, proxy, prefix):
    issuer, port = start(PYTHON, HERE / "servers/issuer.py", "{port}"), free_port()
    url = f"http://127.0.0.1:{port}{prefix}/mcp"
    gateway = toolgate(
        TOOLGATE__OAUTH__ISSUER=issuer.url,
        TOOLGATE__OAUTH__RESOURCE=url,
        TOOLGATE__OAUTH__SCOPES__SUM__TOOLS="calculator",
    )
    proxy(gateway, prefix=prefix, port=port)
    _, listed, result = drive("typescript", "oauth", url, ["list_tools"], ["call_tool", "calculator", SUM])
    assert [tool["name"] for tool in listed["tools"]] == ["calculator"] and text(result) == "Result = 5"
    eventually(lambda: '"caller":"oauth:robot"' in gateway.log(), "the subject in the log")


def test_promtool_accepts_the_metrics(toolgate):
    gateway = toolgate(TOOLGATE__UPSTREAMS__BROKEN__COMMAND="/absent")
    drive("typescript", "http", gateway.url + "/mcp", ["call_tool", "calculator", SUM])
    assert httpx.get(gateway.url + "/metrics").status_code == 401
    metrics = httpx.get(gateway.url + "/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    documented = re.findall(r"`(toolgate_\w+)`", (HERE / "../../docs/deployment.md").read_text())
    # These have no series before a first refresh, a first refusal by a rule, or a first masked value.
    later = {"toolgate_token_refreshes_total", "toolgate_rule_refusals_total", "toolgate_masked_total"}
    assert set(re.findall(r"# TYPE (\w+)", metrics)) == set(documented) - later
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
