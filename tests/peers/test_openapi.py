"""A real FastAPI service as an upstream, used by the official clients."""

import base64
import hashlib

import pytest
from support import CLIENTS, HERE, PYTHON, drive

PHOTO = bytes(range(256)) * 20
ORDER = {"lines": [{"item": "tea", "count": 2, "extras": [{"item": "milk", "count": 1, "extras": []}]}], "note": None}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_fastapi_service_becomes_tools(start, toolgate, tmp_path, client):
    shop = start(PYTHON, HERE / "servers/shop.py", "{port}")
    (tmp_path / "shop.toml").write_text(
        f'[upstreams.shop]\nopenapi = "{shop.url}/openapi.json"\nheaders = {{ X-Key = "the-key-of-the-shop" }}'
    )
    gateway = toolgate("--config", "shop.toml")
    photo = "data:image/png;name=cat.png;base64," + base64.b64encode(PHOTO).decode()
    calls = [
        ("item", {"name": "é ?#", "tag": ["a&b", "c"], "exact": True}),
        ("order", ORDER),
        ("login", {"user": "a+b c", "scopes": ["read", "write"]}),
        ("upload", {"photo": photo, "caption": "A cat"}),
        ("item", {"name": "unicorn"}),
        ("order", {"lines": [{"item": "tea", "count": 0}]}),
    ]
    steps = [["call_tool", f"shop__{name}", arguments] for name, arguments in calls]
    _, listed, *results, missing, invalid = drive(client, "http", gateway.url + "/mcp", ["list_tools"], *steps)

    item = next(tool for tool in listed["tools"] if tool["name"] == "shop__item")
    assert list(item["inputSchema"]["properties"]) == ["name", "tag", "exact"]
    uploaded = {"name": "cat.png", "sha256": hashlib.sha256(PHOTO).hexdigest(), "caption": "A cat"}
    assert [result["structuredContent"] for result in results] == [calls[0][1], ORDER, calls[2][1], uploaded]
    assert missing["isError"] and invalid["isError"]
    assert missing["content"][0]["text"] == 'HTTP 404 Not Found\n{"detail":"We have no unicorn"}'
    assert "HTTP 422" in invalid["content"][0]["text"] and "greater than 0" in invalid["content"][0]["text"]
