mod app;
mod client;
mod hosted;
mod issuer;
mod odd;
mod peer;
mod schema;
mod site;
mod store;
mod streams;
mod view;

use std::time::Duration;

pub use app::{App, Finished, Process, Setup};
pub use client::{OldClient, Way, all_capabilities, keys, modern};
pub use hosted::{Hosted, Permit};
pub use issuer::{Issuer, RESOURCE, Signer};
pub use odd::OddServer;
pub use peer::{Peer, Request as PeerRequest, Speaks, is_running, tool};
pub use schema::SettingsSchema;
pub use serde_json::{Value, json};
pub use site::{Site, html, redirect, typed};
pub use store::{TestStore, run_sql};
pub use streams::{Events, Stdio, raw};
pub use view::View;
pub use wiremock::matchers::{self, any, path};
pub use wiremock::{Mock, MockServer, ResponseTemplate};

pub const TOKEN: &str = "a-token-of-some-length";

/// How long to wait for something that should happen at once. It ends a stuck test, and measures
/// nothing.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Nothing listens here.
pub const NOWHERE: &str = "http://127.0.0.1:1";

pub fn request(id: i64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// The notification `notifications/NAME`.
pub fn notification(name: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params })
}

pub fn call(id: i64, tool: &str, arguments: Value) -> Value {
    request(
        id,
        "tools/call",
        json!({ "name": tool, "arguments": arguments }),
    )
}

pub fn sum(id: i64) -> Value {
    call(
        id,
        "calculator",
        json!({ "a": 2, "b": 3, "operation": "add" }),
    )
}

pub fn hello(version: &str) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    request(
        0,
        "initialize",
        json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client }),
    )
}

/// A call that lasts as long as `slow_model` takes.
pub fn generate(id: i64) -> Value {
    call(id, "huggingface", json!({ "model": "m", "prompt": "p" }))
}

pub fn completion(text: &str) -> ResponseTemplate {
    let message = json!({ "role": "assistant", "content": text });
    ResponseTemplate::new(200)
        .set_body_json(json!({ "choices": [{ "finish_reason": "stop", "message": message }] }))
}

/// A model's reply that calls these tools, each with its arguments as written.
pub fn calling(calls: &[(&str, &str)]) -> ResponseTemplate {
    let calls = calls.iter().map(
        |(name, arguments)| json!({ "id": format!("id-{name}"), "function": { "name": name, "arguments": arguments } }),
    );
    ResponseTemplate::new(200).set_body_json(
        json!({ "choices": [{ "message": { "content": null, "tool_calls": Value::from_iter(calls) } }] }),
    )
}

pub async fn answering(response: impl wiremock::Respond + 'static) -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(any())
        .respond_with(response)
        .mount(&server)
        .await;
    server
}

/// A model that answers `done` after a while, and a set-up whose `huggingface` tool calls it.
pub async fn slow_model(seconds: u64) -> (MockServer, Setup) {
    let model = answering(completion("done").set_delay(Duration::from_secs(seconds))).await;
    let setup = Setup::new()
        .set("huggingface.base_url", model.uri())
        .set("huggingface.timeout_secs", 600);
    (model, setup)
}

pub async fn received(server: &MockServer, count: usize) {
    eventually("the mock to be called", async || {
        (server.received_requests().await?.len() >= count).then_some(())
    })
    .await;
}

pub async fn last_request(server: &MockServer) -> wiremock::Request {
    server.received_requests().await.unwrap().pop().unwrap()
}

#[track_caller]
pub fn header<'a>(request: &'a wiremock::Request, name: &str) -> &'a str {
    request.headers[name].to_str().unwrap()
}

pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = std::time::Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(
            std::time::Instant::now() < deadline,
            "gave up waiting for {what}"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The text of a tool's answer, which must not be an error.
#[track_caller]
pub fn text(reply: &Value) -> String {
    assert_ne!(reply["result"]["isError"], true, "{reply}");
    reply["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {reply}"))
        .to_owned()
}

/// The text of a tool's error.
#[track_caller]
pub fn tool_error(reply: &Value) -> String {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    reply["result"]["content"][0]["text"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Checks that a response is a JSON-RPC error with this status, and returns its message.
pub async fn refusal(response: reqwest::Response, status: u16) -> String {
    assert_eq!(response.status(), status);
    assert_eq!(response.headers()["content-type"], "application/json");
    let body: Value = response.json().await.unwrap();
    assert!(
        body["jsonrpc"] == "2.0" && body["error"]["code"].is_i64(),
        "{body}"
    );
    body["error"]["message"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "{part:?} is not in:\n{}",
        text.as_ref()
    );
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(
        !text.as_ref().contains(part),
        "{part:?} is in:\n{}",
        text.as_ref()
    );
}
