"""The wheel and the completions, used as their users would."""

import shutil
import subprocess
import sys

import pytest
from support import BINARY, ROOT, SUM, drive, run, text


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # The wheel's own profile would take many minutes to build.
    subprocess.run(["maturin", "build", "--profile", "dev", "--quiet", "--out", folder], cwd=ROOT, check=True)
    (wheel,) = folder.glob("toolgate-*.whl")
    return wheel


def adds_over_stdio(*command):
    child = [*map(str, command), "--transport", "stdio"]
    _, result = drive("python", "stdio", child, ["call_tool", "calculator", SUM])
    return text(result) == "Result = 5"


def test_the_wheel_serves_stdio_from_an_empty_environment(wheel, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "empty")
    run(tmp_path / "empty/bin/pip", "install", "--no-index", wheel, cwd=tmp_path)
    assert adds_over_stdio(tmp_path / "empty/bin/toolgate")


def test_uvx_runs_the_wheel(wheel, tmp_path):
    alone = ["--offline", "--no-config", "--python", sys.executable, "--cache-dir", tmp_path]
    assert adds_over_stdio(shutil.which("uvx"), *alone, "--from", wheel, "toolgate")


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("check --up", "--upstreams")])
def test_bash_completes(tmp_path, typed, offered):
    script = run(BINARY, "completions", "bash", cwd=tmp_path).stdout
    press_tab = f"""
        COMP_WORDS=(toolgate {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _toolgate toolgate "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    (tmp_path / "tab.bash").write_text(script + press_tab)
    assert run("bash", "tab.bash", cwd=tmp_path).stdout.split() == [offered]
