"""A client on the current Python SDK that answers every question. test_same_as_direct.tour explains its argument."""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client

seen = {"results": [], "questions": [], "notifications": []}


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True) if model else {}


def connect(transport, target, mode, answers):
    def answering(method, result_type):
        async def answer(_context, params=None):
            seen["questions"].append({"method": method, "params": plain(params)})
            is_url = getattr(params, "mode", None) == "url"
            return result_type.model_validate({"action": "accept"} if is_url else answers[method])

        return answer

    async def hear(message):
        if not isinstance(message, Exception):
            seen["notifications"].append({"params": {}} | plain(message))

    options = {
        "mode": mode,
        "sampling_callback": answering("sampling/createMessage", types.CreateMessageResult),
        "elicitation_callback": answering("elicitation/create", types.ElicitResult),
        "list_roots_callback": answering("roots/list", types.ListRootsResult),
        "message_handler": hear,
    }
    auth = BearerAuth(os.environ["TOKEN"])
    if transport == "stdio":
        return Client(StdioServerParameters(command=target[0], args=target[1:]), **options)
    return (
        Client(sse_client(target, auth=auth), **options) if transport == "sse" else Client(target, auth=auth, **options)
    )


async def request(client, method, params):
    def complete():
        kind = types.PromptReference if "name" in params["ref"] else types.ResourceTemplateReference
        return client.complete(kind.model_validate(params["ref"]), params["argument"])

    send = {
        "tools/list": client.list_tools,
        "prompts/list": client.list_prompts,
        "resources/list": client.list_resources,
        "resources/templates/list": client.list_resource_templates,
        "tools/call": lambda: client.call_tool(params["name"], params["arguments"], meta=params.get("_meta")),
        "prompts/get": lambda: client.get_prompt(params["name"], params["arguments"]),
        "resources/read": lambda: client.read_resource(params["uri"]),
        "resources/subscribe": lambda: client.subscribe_resource(params["uri"]),
        "resources/unsubscribe": lambda: client.unsubscribe_resource(params["uri"]),
        "logging/setLevel": lambda: client.set_logging_level(params["level"]),
        "completion/complete": complete,
    }[method]
    try:
        return plain(await send())
    except MCPError as failure:
        return plain(failure.error)


async def roots_changed(client):
    await client.send_roots_list_changed()


async def wait_for(_client, text, count):
    while sum(text in json.dumps(message) for message in seen["notifications"]) < count:
        await asyncio.sleep(0.02)


async def main(transport, target, steps, answers, mode):
    actions = {"request": request, "roots_changed": roots_changed, "wait_for": wait_for}
    async with connect(transport, target, mode, answers) as client:
        for action, *arguments in steps:
            seen["results"].append(await actions[action](client, *arguments))
        print(json.dumps(seen | {"instructions": client.instructions, "revision": client.protocol_version}))


asyncio.run(main(**json.loads(sys.argv[1])))
