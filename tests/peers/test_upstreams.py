"""Real servers behind one gateway, used by real clients of both eras."""

import time

import httpx
import pytest
from support import CLIENTS, NODE_BIN, PATHS, SERVERS, TOKEN, as_child, call, drive, text

REPEAT = {"text": "ab", "times": 2}


def post(gateway, message, **options):
    return httpx.post(gateway.url + "/mcp", json=message, headers={"Authorization": f"Bearer {TOKEN}"}, **options)


def test_clients_use_tools_resources_and_prompts(start, gateway_for):
    servers = {"everything": as_child(NODE_BIN / "mcp-server-everything")}
    for name, sdk in [("old", "python-2025"), ("new", "python")]:
        servers[name] = as_child(*SERVERS[sdk], "stdio", 0)
        for transport, path in PATHS.items():
            servers[f"{name}-{path[1:]}"] = {"url": start(*SERVERS[sdk], transport, "{port}").url + path}
    gateway = gateway_for(servers)
    for client in CLIENTS:
        lists = [["list_tools"], ["list_resources"], ["list_resource_templates"], ["list_prompts"]]
        _, tools, resources, templates, prompts = drive(client, "http", gateway.url + "/mcp", *lists)
        assert "everything__echo" in [tool["name"] for tool in tools["tools"]]
        assert "toolgate://old/note://by-id/{number}" in [t["uriTemplate"] for t in templates["resourceTemplates"]]
        document = next(r["uri"] for r in resources["resources"] if r["uri"].startswith("toolgate://everything/"))
        steps = [
            ["call_tool", "everything__echo", {"message": "hi"}],
            ["call_tool", "everything__get-tiny-image", {}],
            ["read_resource", document],
            ["get_prompt", "everything__simple-prompt", {}],
        ]
        for name in list(servers)[1:]:
            assert f"{name}__greet" in [prompt["name"] for prompt in prompts["prompts"]]
            steps += [
                ["call_tool", f"{name}__repeat", REPEAT],
                ["read_resource", f"toolgate://{name}/note://by-id/7"],
                ["get_prompt", f"{name}__greet", {"name": "Ada"}],
            ]
        _, echo, image, read, prompt, *rest = drive(client, "http", gateway.url + "/mcp", *steps)
        assert text(echo) == "Echo: hi" and "image" in [block["type"] for block in image["content"]]
        assert read["contents"][0]["uri"] == document and prompt["messages"]
        assert [text(result) for result in rest[0::3]] == ["abab"] * 6
        assert [result["contents"][0]["text"] for result in rest[1::3]] == ["Note 7"] * 6
        assert [result["messages"][0]["content"]["text"] for result in rest[2::3]] == ["Greet Ada"] * 6
    assert '"upstream":"new-mcp","revision":"2026-07-28"' in gateway.log()
    assert "the upstream is down" not in gateway.log()


@pytest.mark.parametrize("transport", PATHS)
@pytest.mark.parametrize("sdk", SERVERS)
def test_a_restarted_server_is_reconnected(start, gateway_for, sdk, transport):
    server = start(*SERVERS[sdk], transport, "{port}")
    gateway = gateway_for({"up": {"url": server.url + PATHS[transport]}})
    for _ in range(2):
        assert text(post(gateway, call("up__repeat", REPEAT), timeout=30).json()["result"]) == "abab"
        server.process.kill()
        server.process.wait()
        server.start()


@pytest.mark.parametrize("transport", ["stdio", *PATHS])
@pytest.mark.parametrize("sdk", ["python-2025", "python"])
def test_a_cancelled_call_leaves_the_server_usable(start, gateway_for, sdk, transport):
    if transport == "stdio":
        gateway = gateway_for({"up": as_child(*SERVERS[sdk], "stdio", 0)})
    else:
        gateway = gateway_for({"up": {"url": start(*SERVERS[sdk], transport, "{port}").url + PATHS[transport]}})
    assert text(post(gateway, call("up__repeat", REPEAT), timeout=30).json()["result"]) == "abab"
    with pytest.raises(httpx.ReadTimeout):
        post(gateway, call("up__repeat", REPEAT | {"text": "wait"}), timeout=0.5)
    time.sleep(0.5)
    assert text(post(gateway, call("up__repeat", REPEAT), timeout=10).json()["result"]) == "abab"
