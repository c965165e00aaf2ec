"""Has a real agent add up two numbers through toolgate: `agents.py AGENT url|stdio|setup|setup-url`.

It must run in a network namespace of its own, and uses the working folder as the agent's home. It sets the agent up
with the commands of docs/clients.md or with `toolgate setup`, and prints what the agent answers.
"""

import json
import socket
import sys
from pathlib import Path

from support import BINARY, HERE, NODE_BIN, PYTHON, TOKEN, Server, as_child, run

HOME = Path.cwd()
BEARER = f"Authorization: Bearer {TOKEN}"
ON_STDIO = [BINARY, "--transport", "stdio"]


def write(name, text):
    (HOME / name).parent.mkdir(exist_ok=True)
    (HOME / name).write_text(text)


def claude_code(model, url):
    # The package's own command is linked by an install script, which we do not run.
    claude = ["node", HERE / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"]
    quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]
    environment = {"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": "any"} | dict.fromkeys(quiet, "1")
    # By default the model would be told only the tools' names, and would have to ask for each.
    environment["ENABLE_TOOL_SEARCH"] = "false"
    add = ["--transport", "http", "toolgate", url, "--header", BEARER] if url else ["toolgate", "--", *ON_STDIO]
    return claude, add, ["-p", "go", "--allowedTools", "mcp__toolgate"], environment


def codex(model, url):
    settings = f"""
model = "stand-in"
model_provider = "stand-in"
model_providers.stand-in = {{ name = "stand-in", base_url = "{model}/v1", wire_api = "responses" }}
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
"""
    write(".codex/config.toml", settings)
    add = ["--url", url, "--bearer-token-env-var", "TOOLGATE_TOKEN"] if url else ["--", *ON_STDIO]
    ask = ["exec", "--skip-git-repo-check", "go"]
    return [NODE_BIN / "codex"], ["toolgate", *add], ask, {"TOOLGATE_TOKEN": TOKEN}


def gemini_cli(model, url):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    write(".gemini/settings.json", json.dumps(settings))
    environment = {
        "GOOGLE_GEMINI_BASE_URL": model,
        "GEMINI_API_KEY": "any",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "METADATA_SERVER_DETECTION": "none",
    }
    add = ["-t", "http", "toolgate", url, "--header", BEARER] if url else ["toolgate", BINARY, "--", *ON_STDIO[1:]]
    ask = ["-m", "gemini-2.5-flash", "--allowed-tools", "mcp_toolgate_*", "-p", "go"]
    return [NODE_BIN / "gemini"], ["-s", "user", "--trust", *add], ask, environment


AGENTS = {"claude-code": claude_code, "codex": codex, "gemini-cli": gemini_cli}


def import_from_cursor(agent):
    adder = as_child(PYTHON, HERE / "servers/adder.py") | {"env": {"ADDER_KEY": "the-secret-of-the-adder"}}
    write(".cursor/mcp.json", json.dumps({"mcpServers": {"adder": adder}}))
    run(BINARY, "setup", "--import", "cursor", agent, HOME=str(HOME))


def main(agent, way):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the agent could reach the network"
    run("ip", "link", "set", "lo", "up")
    servers = [Server(HOME, [PYTHON, HERE / "servers/agent_model.py", "{port}"], {}, None)]
    try:
        if way.endswith("url"):
            servers.append(Server(HOME, [BINARY], {"PORT": "{port}", "ACCESS_TOKEN": TOKEN}, None))
        url = servers[1].url + "/mcp" if way.endswith("url") else None
        command, add, ask, environment = AGENTS[agent](servers[0].url, url)
        if way == "setup":
            import_from_cursor(agent)
        elif way == "setup-url":
            run(BINARY, "setup", agent, "--url", url, "--token", TOKEN, HOME=str(HOME))
        else:
            run(*command, "mcp", "add", *add, HOME=str(HOME), **environment)
        print(run(*command, *ask, HOME=str(HOME), **environment).stdout)
    finally:
        for server in servers:
            server.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
