"""A FastAPI service, whose own OpenAPI document makes its tools. The first argument is its port."""

import hashlib
import sys
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from pydantic import BaseModel, Field


def check_key(x_key: Annotated[str, Header()]):
    if x_key != "the-key-of-the-shop":
        raise HTTPException(401)


app = FastAPI(dependencies=[Depends(check_key)])


class Line(BaseModel):
    item: str
    count: int = Field(gt=0)
    extras: list["Line"] = []


class Order(BaseModel):
    lines: list[Line]
    note: str | None = None


@app.get("/items/{name}", operation_id="item")
def item(name: str, tag: Annotated[list[str] | None, Query()] = None, exact: bool = False):
    if name == "unicorn":
        raise HTTPException(404, "We have no unicorn")
    return {"name": name, "tag": tag, "exact": exact}


@app.post("/orders", operation_id="order")
def order(order: Order):
    return order


@app.post("/login", operation_id="login")
def login(user: Annotated[str, Form()], scopes: Annotated[list[str], Form()]):
    return {"user": user, "scopes": scopes}


@app.post("/photos", operation_id="upload")
async def upload(photo: UploadFile, caption: Annotated[str, Form()]):
    return {"name": photo.filename, "sha256": hashlib.sha256(await photo.read()).hexdigest(), "caption": caption}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
