"""Makes toolgate the client of a conformance scenario, whose URL is the last argument.

It plays only the people: it uses everything that toolgate lists, and runs `toolgate login` when told to.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
from mcp import Client, MCPError, StdioServerParameters, types

BINARY = os.environ["TOOLGATE_BINARY"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MAX_LOGINS = 3
SAMPLES = {"number": 2, "integer": 2, "boolean": True, "object": {}}


def settings(folder):
    oauth = {key: CONTEXT[key] for key in ["client_id", "client_secret"] if key in CONTEXT}
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    lines = [f"store.url = 'sqlite:{folder}/store.db'", "tools.disabled = ['*']", "[upstreams.up]"]
    lines += [f"url = '{sys.argv[-1]}'", "prefix = ''"]
    return "\n".join(lines + [f"oauth.{key} = '{value}'" for key, value in oauth.items()])


def log_in(config):
    command = [BINARY, "--config", config, "login", "up", "--no-browser"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as login:
        if url := login.stdout.readline().strip():
            login.communicate(httpx.get(url, trust_env=False).headers["location"] + "\n")
    return login.returncode == 0


async def accept(_context, _params):
    return types.ElicitResult(action="accept", content={"confirmed": True})


def sample(schema):
    properties = schema.get("properties", {})
    return {name: SAMPLES.get(properties[name].get("type"), "text") for name in schema.get("required", [])}


async def use_everything(config):
    """Returns whether toolgate has asked for a login."""
    server = StdioServerParameters(command=BINARY, args=["--config", config, "--transport", "stdio"])
    replies = []
    async with Client(server, elicitation_callback=accept) as client:
        tools = (await client.list_tools()).tools
        calls = [{"name": tool.name, "arguments": sample(tool.input_schema)} for tool in tools]
        # An upstream that wants a login lists nothing, and a call of any tool says why.
        for call in CONTEXT.get("toolCalls", calls) or [{"name": "any", "arguments": {}}]:
            with suppress(MCPError):
                replies.append(await client.call_tool(call["name"], call["arguments"]))
        with suppress(MCPError):
            for resource in (await client.list_resources()).resources:
                await client.read_resource(resource.uri)
            for prompt in (await client.list_prompts()).prompts:
                await client.get_prompt(prompt.name)
    print(replies, file=sys.stderr)
    return "toolgate login up" in str(replies)


with tempfile.TemporaryDirectory() as folder:
    config = Path(folder) / "toolgate.toml"
    config.write_text(settings(folder))
    for _ in range(MAX_LOGINS):
        if not asyncio.run(use_everything(str(config))):
            break
        if not log_in(config):
            sys.exit("The login failed.")
