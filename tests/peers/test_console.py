"""The console in real Chromium, behind the real proxy and under a path prefix. The tests are in console/."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import HERE, PYTHON, ROOT, TOKEN, free_port, run

SETTINGS = f"""
console.chat = true
rate_limit.per_minute = 0
store.url = "sqlite:store.db"
audit = {{ enabled = true, results = true }}
keys.ana = {{ token = "the-token-of-ana", tools = ["*"] }}
keys.bo = {{ token = "the-token-of-bo", tools = ["*"] }}
views.support.tools = ["py__order", "calculator"]
views.search.discovery = "search"
views.code.discovery = "code"
rules = [{{ tools = ["py__plant"], callers = ["key:ana"], confirm = true }},
         {{ tools = ["calculator"], require.a.maximum = 100 }},
         {{ tools = ["py__write"], callers = ["key:bo"], pin.label = "of bo" }}]
[upstreams]
api = {{ openapi = "{HERE}/servers/upload.json", base_url = "MODEL" }}
py = {{ command = "{PYTHON}", args = ["{HERE}/servers/forms.py"] }}
ts = {{ command = "node", args = ["{HERE}/servers/media.js"], client_features = ["elicitation", "sampling"] }}
sequential_thinking.command = "/absent"
archive = {{ command = "archive-server", disabled = true }}
"""


@pytest.fixture
def url(start, toolgate, proxy, tmp_path):
    model = start(PYTHON, HERE / "servers/model.py", "{port}")
    agent = f'agent = {{ base_url = "{model.url}", model = "scripted" }}'
    (tmp_path / "toolgate.toml").write_text(agent + SETTINGS.replace("MODEL", model.url))
    return proxy(toolgate("--config", "toolgate.toml"), prefix="/tools").url + "/tools"


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("console/*.test.js")))
def test_in_chromium(name, url, tmp_path):
    places = {"GATEWAY": url, "SERVERS": HERE / "servers", "SCREENSHOTS": ROOT / "target/screenshots"}
    run("node", HERE / "console" / name, cwd=tmp_path, seconds=400, TOKEN=TOKEN, HOME=tmp_path, **places)


def test_the_main_path_in_firefox(url, tmp_path):
    """Firefox calls its maker's services, so it runs with a proxy at which nothing listens."""
    run("node", HERE / "console/firefox.js", cwd=tmp_path, seconds=300, GATEWAY=url, TOKEN=TOKEN, HOME=tmp_path)


COMPANY = """
audit.enabled = true
store.url = "sqlite:store.db"
upstreams.notes = {{ url = "{notes}/mcp", oauth.per_caller = true }}
oauth = {{ issuer = "{issuer}", resource = "{gateway}/mcp", console_client_id = "console", groups.staff.tools = ["*"] }}
"""


def test_a_company_whose_issuer_has_opaque_subjects(start, toolgate, proxy, tmp_path):
    notes = start(PYTHON, HERE / "servers/notes.py", "{port}")
    issuer = start(PYTHON, HERE / "servers/issuer.py", "{port}", OPAQUE_SUBJECTS="1")
    port = free_port()
    url = f"http://127.0.0.1:{port}/tools"
    (tmp_path / "toolgate.toml").write_text(COMPANY.format(notes=notes.url, issuer=issuer.url, gateway=url))
    proxy(toolgate("--config", "toolgate.toml"), prefix="/tools", port=port)
    places = {"GATEWAY": url, "SCREENSHOTS": ROOT / "target/screenshots"}
    run("node", HERE / "console/company.js", cwd=tmp_path, seconds=300, TOKEN=TOKEN, HOME=tmp_path, **places)


def test_300_turns_pass_through_the_proxy(url, tmp_path):
    (tmp_path / "replies.json").write_text(json.dumps([{"pieces": [{"content": "Fine, "}, {"content": "thanks"}]}]))
    body = {"prompt": "How are you?", "messages": [{"role": "user", "content": "earlier " * 1000}]}
    with httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60) as client:

        def turn(_):
            last_event = client.post(url + "/console/api/chat", json=body).text.split("data: ")[-1]
            return json.loads(last_event)["text"]

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(turn, range(300))) == ["Fine, thanks"] * 300
