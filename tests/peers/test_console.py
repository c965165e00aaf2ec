"""The console in real Chromium, behind the real proxy and under a path prefix."""

from support import HERE, PYTHON, ROOT, TOKEN, run


def test_the_console(start, toolgate, proxy, tmp_path):
    model = start(PYTHON, HERE / "servers/model.py", "{port}")
    gateway = toolgate(
        TOOLGATE__CONSOLE__CHAT="true",
        OPENAI_BASE_URL=model.url,
        OPENAI_MODEL="scripted",
        TOOLGATE__UPSTREAMS__BROKEN__COMMAND="/absent",
    )
    url = proxy(gateway, prefix="/tools").url + "/tools/console"
    run("node", HERE / "clients/browser.js", url, ROOT / "target/screenshots", TOKEN=TOKEN, HOME=tmp_path)
    assert '"tool":"sentiment_analysis"' in gateway.log()
