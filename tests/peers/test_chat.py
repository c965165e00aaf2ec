"""`toolgate chat` at a terminal, where it asks before a tool writes."""

import json
import os
import pty
import select
import time

import pytest
from support import BINARY, ENVIRONMENT, HERE, PYTHON, TOKEN

SETTINGS = """
commands.touch = { run = ["touch", "{name}"], arguments.name = {} }
rules = [{ tools = ["remove"], confirm = true }]
commands.remove = { run = ["rm", "{name}"], arguments.name = {} }
"""


class Terminal:
    def __init__(self, folder, model, *words):
        environment = ENVIRONMENT | {"OPENAI_BASE_URL": model.url, "OPENAI_MODEL": "m", "TERM": "xterm"}
        self.unread = ""
        self.pid, self.screen = pty.fork()
        if self.pid == 0:
            os.chdir(folder)
            os.execve(BINARY, [BINARY, "chat", *words], environment)

    def see(self, text):
        deadline = time.monotonic() + 60
        while text not in self.unread:
            assert time.monotonic() < deadline, f"no {text!r} in {self.unread!r}"
            if select.select([self.screen], [], [], 1)[0]:
                self.unread += os.read(self.screen, 4096).decode(errors="replace")
        self.unread = self.unread.split(text, 1)[1]

    def reply(self, prompt, keys):
        self.see(prompt)
        os.write(self.screen, keys.encode())

    def exit_code(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def script(folder, *calls):
    def calling(tool, name):
        call = {"id": name, "function": {"name": tool, "arguments": json.dumps({"name": name})}}
        return {"tool_calls": [call]}

    messages = [*(calling(*call) for call in calls), {"content": "Finished"}]
    replies = [{"status": 200, "body": json.dumps({"choices": [{"message": it}]})} for it in messages]
    (folder / "replies.json").write_text(json.dumps(replies))


@pytest.fixture
def model(start, tmp_path):
    (tmp_path / "toolgate.toml").write_text(SETTINGS)
    return start(PYTHON, HERE / "servers/model.py", "{port}")


@pytest.mark.parametrize("route", [None, "/mcp", "/sse"])
def test_it_asks_first_and_passes_on_a_confirmation(toolgate, model, tmp_path, route):
    where = ["--config", "toolgate.toml"]
    if route:
        where = ["--url", toolgate(*where).url + route, "--token", TOKEN]
    script(tmp_path, *(("touch", name) for name in "abcd"), ("remove", "b"), ("remove", "c"))
    terminal = Terminal(tmp_path, model, "Go", *where)
    for keys in ["n\r", "y\r", "a\r", "always\r"]:
        terminal.reply("[a]lways for this tool? ", keys)
        terminal.see("→")
    terminal.reply("[y]es or [n]o? ", "\r")
    terminal.see("Finished")
    assert terminal.exit_code() == 0
    assert [name for name in "abcd" if (tmp_path / name).exists()] == ["c", "d"]


def test_ctrl_c_at_a_question_stops_the_turn(model, tmp_path):
    script(tmp_path, ("touch", "a"))
    terminal = Terminal(tmp_path, model, "--config", "toolgate.toml")
    terminal.reply("> ", "Go\r")
    terminal.reply("[a]lways for this tool? ", "\x03")
    terminal.see("Stopped.")
    terminal.reply("> ", "quit\r")
    assert terminal.exit_code() == 0
    assert not (tmp_path / "a").exists()
