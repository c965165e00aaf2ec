"""A stdio server for the stress test. Its one tool answers with `bytes` of text or of numbers, or never."""

import json
import sys

GREETING = '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bulky","version":"1"}}'
TOOLS = '{"tools":[{"name":"get","inputSchema":{"type":"object"}}]}'


def result(kind: str, size: int) -> str | None:
    if kind == "text":
        return '{"content":[{"type":"text","text":"' + "x" * size + '"}]}'
    if kind == "numbers":
        return '{"content":[],"structuredContent":{"all":[' + "7," * (size // 2) + "7]}}"
    return None


for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") == "tools/call":
        arguments = message["params"]["arguments"]
        answer = result(arguments["kind"], arguments["bytes"])
    else:
        answer = {"initialize": GREETING, "tools/list": TOOLS, "ping": "{}"}.get(message.get("method"))
    if answer:
        print(f'{{"jsonrpc":"2.0","id":{message["id"]},"result":{answer}}}', flush=True)
