//! The least that a call can cost on this stack: an axum handler that parses the request with serde
//! and formats toolgate's reply. It has toolgate's allocator and compiler settings.

use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
struct Request {
    id: u64,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    arguments: Input,
}

#[derive(Deserialize)]
struct Input {
    a: f64,
    b: f64,
    operation: String,
}

#[derive(Serialize)]
struct Reply {
    jsonrpc: &'static str,
    id: u64,
    result: Output,
}

#[derive(Serialize)]
struct Output {
    content: [Text; 1],
}

#[derive(Serialize)]
struct Text {
    r#type: &'static str,
    text: String,
}

async fn calculate(Json(request): Json<Request>) -> Json<Reply> {
    let Input { a, b, operation } = request.params.arguments;
    let result = match operation.as_str() {
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        _ => a / b,
    };
    let text = Text {
        r#type: "text",
        text: format!("Result = {result}"),
    };
    Json(Reply {
        jsonrpc: "2.0",
        id: request.id,
        result: Output { content: [text] },
    })
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let port = std::env::var("PORT")?.parse()?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/mcp", post(calculate))).await?)
}
