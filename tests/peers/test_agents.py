"""Claude Code, Codex and Gemini CLI against a stand-in model, with only loopback."""

import pytest
from agents import AGENTS
from support import BINARY, HERE, PYTHON, run


def offered_after_a_call(home, agent, way):
    command = ["unshare", "--map-root-user", "--net", PYTHON, HERE / "agents.py", agent, way]
    done = run(*command, cwd=home, seconds=300, TOOLGATE_BINARY=BINARY)
    assert "The tool said: Result = 5" in done.stdout, done.stdout
    return (home / "asked.jsonl").read_text()


@pytest.mark.parametrize("way", ["url", "stdio", "setup-url"])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_lists_the_tools_and_calls_one(tmp_path, agent, way):
    offered = offered_after_a_call(tmp_path, agent, way)
    for tool in ["calculator", "fetch", "search_site", "sentiment_analysis", "huggingface"]:
        assert f'{tool}"' in offered


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_calls_a_tool_that_was_in_another_clients_file(tmp_path, agent):
    offered = offered_after_a_call(tmp_path, agent, "setup")
    assert 'adder__calculator"' in offered
    assert "sentiment_analysis" not in offered
