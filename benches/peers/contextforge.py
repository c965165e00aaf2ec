"""ContextForge in front of the URL that is given: one process on SQLite, with its logs, metrics and limiter off."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import uvicorn

PORT = int(os.environ["PORT"])
SECRETS = "JWT_SECRET_KEY AUTH_ENCRYPTION_SECRET BASIC_AUTH_PASSWORD PLATFORM_ADMIN_PASSWORD DEFAULT_USER_PASSWORD"
TURNED_OFF = """RATE_LIMITING_ENABLED MCPGATEWAY_CATALOG_ENABLED COMPRESSION_ENABLED STRUCTURED_LOGGING_ENABLED
PERFORMANCE_TRACKING_ENABLED TOKEN_USAGE_LOGGING_ENABLED DB_METRICS_RECORDING_ENABLED METRICS_AGGREGATION_ENABLED
PASSWORD_CHANGE_ENFORCEMENT_ENABLED"""

os.environ.update({name: f"Aa1!{secrets.token_urlsafe(48)}" for name in SECRETS.split()})
os.environ.update(dict.fromkeys(TURNED_OFF.split(), "false"))
os.environ.update(SSRF_ALLOW_LOCALHOST="true", LOG_LEVEL="ERROR", DATABASE_URL="sqlite:///./store.db")
os.environ.update(TOOL_RATE_LIMIT="1000000")
minting = [sys.executable, "-m", "mcpgateway.utils.create_jwt_token", "-u", "admin@example.com", "--admin"]
BEARER = "Bearer " + subprocess.check_output(minting, text=True).split()[-1]
app: Callable[..., Awaitable[None]] = import_module("mcpgateway.main").app


async def with_its_own_token(scope: dict[str, Any], receive: Any, send: Any) -> None:
    """The load sends every server the same token and path."""
    if scope["type"] == "http":
        others = [header for header in scope["headers"] if header[0] != b"authorization"]
        scope["headers"] = [*others, (b"authorization", BEARER.encode())]
        scope["path"] = scope["path"].replace("/mcp", "/mcp/")
    await app(scope, receive, send)


def add_the_upstream() -> None:
    body = json.dumps({"name": "fixed", "url": sys.argv[1], "transport": "STREAMABLEHTTP"}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}/gateways", body, {"Content-Type": "application/json"})
    while True:
        with suppress(OSError), urllib.request.urlopen(request):
            return
        time.sleep(0.1)


threading.Thread(target=add_the_upstream, daemon=True).start()
uvicorn.run(with_its_own_token, host="127.0.0.1", port=PORT, access_log=False, log_level="error")
