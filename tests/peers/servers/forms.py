"""A Python SDK server with the schemas that Pydantic writes. It notes each call's arguments in received.jsonl."""

import asyncio
import enum
import json
import sys
from typing import Annotated, Literal

from mcp.server import MCPServer
from pydantic import BaseModel, Field

server = MCPServer("forms")


class Speed(enum.Enum):
    SLOW = "slow"
    EXPRESS = "express"


class Address(BaseModel):
    street: str = Field(description="With the number")
    floor: int = 0


class Line(BaseModel):
    sku: str
    count: int


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Invoice(BaseModel):
    kind: Literal["invoice"]
    days: int


class Charge(BaseModel):
    kind: Literal["charge"] = "charge"
    cents: int


class Refund(BaseModel):
    kind: Literal["refund"] = "refund"
    cents: int


class Tree(BaseModel):
    label: str
    child: "Tree | None" = None


def note(**arguments):
    line = json.dumps(arguments, default=lambda it: it.value if isinstance(it, Speed) else it.model_dump())
    with open("received.jsonl", "a") as file:
        print(line, file=file)
    return line


@server.tool()
def order(
    address: Address,
    lines: list[Line],
    payment: Annotated[Card | Invoice, Field(discriminator="kind")],
    speed: Annotated[Speed, Field(description="How fast it ships")] = Speed.SLOW,
) -> str:
    """Places an order, and gives back **what was ordered**. Each line needs a `sku` from the catalog."""
    return note(address=address, lines=lines, payment=payment, speed=speed)


@server.tool()
def pay(payment: Charge | Refund) -> str:
    """Takes a payment for a charge, unless its kind says otherwise"""
    return note(payment=payment)


@server.tool()
def write(text: str, label: str | None = "unset") -> str:
    """Writes a text"""
    return note(text=text, label=label)


@server.tool()
def count(number: int) -> dict[str, int]:
    """Gives a number back"""
    note(number=number)
    return {"number": number}


@server.tool()
def plant(tree: Tree) -> str:
    """Takes a tree"""
    return note(tree=tree)


@server.tool()
async def slow_write(text: str) -> str:
    """Writes at once, and answers much later"""
    note(text=text)
    await asyncio.sleep(60)
    return "written"


@server.resource("notes://{folder}/title")
def title(folder: str) -> str:
    return f"The title of {folder}"


@server.prompt()
def review(code: str) -> str:
    """Asks for a review"""
    return f"Please review {code}"


print("forms has started", file=sys.stderr, flush=True)
server.run()
