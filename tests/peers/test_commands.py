"""toolgate's own client against real servers."""

import shlex

import pytest
from support import BINARY, PATHS, SERVERS, run


@pytest.mark.parametrize("transport", ["streamable-http", "sse", "stdio"])
@pytest.mark.parametrize("server", SERVERS)
def test_tools_call_and_doctor(start, tmp_path, server, transport):
    if transport == "stdio":
        where = ["--command", shlex.join(map(str, [*SERVERS[server], transport, 0]))]
    else:
        where = ["--url", start(*SERVERS[server], transport, "{port}").url + PATHS[transport]]
        assert "ok    tools       1 listed" in run(BINARY, "doctor", where[1], cwd=tmp_path).stdout
    assert run(BINARY, "tools", *where, cwd=tmp_path).stdout.startswith("repeat(text, times)")
    assert run(BINARY, "call", "repeat", "text=007", "times=2", *where, cwd=tmp_path).stdout == "007007\n"
