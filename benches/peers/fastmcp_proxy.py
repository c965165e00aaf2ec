"""FastMCP's proxy to the URL that is given: one kept session with the upstream, JSON replies and no access log."""

import os
import sys

import uvloop
from fastmcp import Client  # type: ignore[import-not-found]
from fastmcp.server import create_proxy  # type: ignore[import-not-found]


async def main() -> None:
    async with Client(sys.argv[1]) as upstream:
        await create_proxy(upstream).run_async(
            transport="http",
            host="127.0.0.1",
            port=int(os.environ["PORT"]),
            stateless_http=True,
            json_response=True,
            show_banner=False,
            log_level="error",
            uvicorn_config={"access_log": False},
        )


uvloop.run(main())
