"""The real filesystem and git servers behind rules, used by the official client."""

import json

import pytest
from support import HERE, NODE_BIN, PYTHON, PYTHON_GIT, TOKEN, drive, run, text


@pytest.fixture
def gateway(toolgate, tmp_path):
    for name in ("ours", "theirs"):
        run("git", "init", "-q", "-b", name, tmp_path / name)
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        run("git", *identity, "commit", "-q", "--allow-empty", "-m", f"Start {name}", cwd=tmp_path / name)
    (tmp_path / "team.toml").write_text(f"""
        [upstreams.fs]
        command = "{NODE_BIN / "mcp-server-filesystem"}"
        args = ["{tmp_path}"]
        [upstreams.git]
        command = "{PYTHON_GIT}"
        args = ["-m", "mcp_server_git"]
        [commands.delete]
        description = "Deletes a file"
        run = ["rm", "{{path}}"]
        arguments.path = {{ type = "string" }}
        [keys.reader]
        token = "reader"
        tools = ["fs__*"]
        read_only = true
        [[rules]]
        tools = ["git__*"]
        pin = {{ repo_path = "{tmp_path}/ours" }}
        [[rules]]
        tools = ["fs__write_file", "delete"]
        under = {{ path = "{tmp_path}/ours" }}
        [[rules]]
        tools = ["delete"]
        confirm = true
    """)
    return toolgate("--config", "team.toml").url + "/mcp"


def test_a_read_only_key_reads_and_has_no_tool_that_writes(gateway, tmp_path):
    (tmp_path / "note").write_text("Hello")
    read = ["call_tool", "fs__read_text_file", {"path": str(tmp_path / "note")}]
    _, listed, note = drive("typescript", "http", gateway, ["list_tools"], read, token="reader")
    assert text(note) == "Hello"
    assert not {"fs__write_file", "fs__edit_file", "fs__move_file"} & {tool["name"] for tool in listed["tools"]}


def test_the_repository_is_pinned_and_writes_stay_in_one_folder(gateway, tmp_path):
    paths = ["ours/a", "theirs/a", "ours/../theirs/a"]
    writes = [["call_tool", "fs__write_file", {"path": f"{tmp_path}/{path}", "content": "a"}] for path in paths]
    log = ["call_tool", "git__git_log", {"repo_path": str(tmp_path / "theirs")}]
    _, listed, history, written, *refused = drive("python", "http", gateway, ["list_tools"], log, *writes)
    assert "repo_path" not in json.dumps([tool["inputSchema"] for tool in listed["tools"]])
    assert "Start ours" in text(history) and text(written)
    assert [result["content"][0]["text"][:11] for result in refused] == ["Not allowed"] * 2
    assert (tmp_path / "ours/a").exists() and not (tmp_path / "theirs/a").exists()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_user_confirms_a_delete(gateway, tmp_path, mode):
    doomed = tmp_path / "ours/old"
    doomed.touch()
    delete = ["request", "tools/call", {"name": "delete", "arguments": {"path": str(doomed)}}]
    for action in ("decline", "accept"):
        answers = {"elicitation/create": {"action": action}}
        plan = {"transport": "http", "target": gateway, "steps": [delete], "answers": answers, "mode": mode}
        seen = json.loads(run(PYTHON, HERE / "clients/tour.py", json.dumps(plan), TOKEN=TOKEN).stdout)
        assert [str(doomed) in question["params"]["message"] for question in seen["questions"]] == [True]
        assert doomed.exists() == (action == "decline")
