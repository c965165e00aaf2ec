//! MCP clients whose every message the test writes and reads.

use reqwest::{Method, RequestBuilder, Response};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{App, Events, PATIENCE, Stdio, Value, call, json, notification, request};

/// How a client reaches the gateway.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Http,
    LegacySse,
    Stdio,
}

enum Link {
    /// The request that posts a message, and where replies and streams are gathered.
    Http(
        Box<RequestBuilder>,
        UnboundedSender<Value>,
        UnboundedReceiver<Value>,
    ),
    Stdio(Box<Stdio>),
}

/// A client from before 2026-07-28, with its session.
pub struct OldClient {
    link: Link,
    pub session_id: String,
    pub greeting: Value,
}

/// What a client declares that can answer every question.
pub fn all_capabilities() -> Value {
    json!({ "sampling": {}, "elicitation": { "form": {}, "url": {} }, "roots": { "listChanged": true } })
}

fn forward(mut events: Events, inbox: UnboundedSender<Value>) {
    tokio::spawn(async move {
        while let Some(data) = events.data().await {
            let _ = inbox.send(serde_json::from_str(&data).unwrap());
        }
    });
}

async fn gather(response: Response, inbox: UnboundedSender<Value>) {
    match response
        .headers()
        .get("content-type")
        .map(|kind| kind.to_str().unwrap())
    {
        Some("text/event-stream") => forward(Events::from_response(response), inbox),
        Some("application/json") => drop(inbox.send(response.json().await.unwrap())),
        _ => assert_eq!(response.status(), 202),
    }
}

impl OldClient {
    /// Connects to `/mcp`, and opens the stream of unprompted messages.
    pub async fn connect(app: &App, token: &str, capabilities: Value) -> Self {
        Self::by(Way::Http, app, token, capabilities).await
    }

    /// On stdio it starts a gateway of its own, with the settings of `app`.
    pub async fn by(way: Way, app: &App, token: &str, capabilities: Value) -> Self {
        let mut hello = super::hello("2025-11-25");
        hello["params"]["capabilities"] = capabilities;
        let (sender, inbox) = unbounded_channel();
        let mut session_id = String::new();
        let link = match way {
            Way::Http => {
                let response = app.post_as(token, &hello).send().await.unwrap();
                session_id = response.headers()["mcp-session-id"]
                    .to_str()
                    .unwrap()
                    .into();
                gather(response, sender.clone()).await;
                forward(
                    Events::of(app.in_session(Method::GET, token, &session_id)).await,
                    sender.clone(),
                );
                Link::Http(
                    app.in_session(Method::POST, token, &session_id).into(),
                    sender,
                    inbox,
                )
            }
            Way::LegacySse => {
                let events = Events::session(app, token).await;
                let post = app
                    .bare(Method::POST, &format!("/{}", events.endpoint))
                    .bearer_auth(token);
                forward(events, sender.clone());
                Link::Http(post.into(), sender, inbox)
            }
            Way::Stdio => {
                let args = ["--transport", "stdio", "--config", "config/toolgate.toml"];
                Link::Stdio(Stdio::start(&app.setup, &args).into())
            }
        };
        let mut client = Self {
            link,
            session_id,
            greeting: Value::Null,
        };
        if !matches!(way, Way::Http) {
            client.send(hello).await;
        }
        client.greeting = client.next().await["result"].take();
        client.send(notification("initialized", json!({}))).await;
        client
    }

    /// Sends a message. It does not wait for the reply to a request.
    pub async fn send(&mut self, message: Value) {
        match &mut self.link {
            Link::Http(post, inbox, _) => {
                let sending = post.try_clone().unwrap().json(&message).send();
                let inbox = inbox.clone();
                let exchange =
                    tokio::spawn(async move { gather(sending.await.unwrap(), inbox).await });
                if message.get("id").is_none() || message.get("method").is_none() {
                    exchange.await.unwrap();
                }
            }
            Link::Stdio(server) => server.send(message).await,
        }
    }

    /// The next message on any of its streams.
    pub async fn next(&mut self) -> Value {
        match &mut self.link {
            Link::Http(_, _, inbox) => tokio::time::timeout(PATIENCE, inbox.recv())
                .await
                .unwrap()
                .unwrap(),
            Link::Stdio(server) => server.next().await.unwrap(),
        }
    }

    /// Sends a request, and expects its reply to be the next message.
    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(request(99, method, params)).await;
        let reply = self.next().await;
        assert_eq!(reply["id"], 99, "{reply}");
        reply
    }

    /// Begins a call that upstream `up` leaves to the test.
    pub async fn begin_call(&mut self, id: i64) {
        self.send(call(id, "up__hang", json!({}))).await;
    }

    pub async fn answer(&mut self, question: &Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }))
            .await;
    }
}

/// A request of a 2026-07-28 client that can answer every question and follow tasks.
pub fn modern(method: &str, mut params: Value) -> Value {
    let mut capabilities = all_capabilities();
    capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
    request(1, method, params)
}

impl App {
    /// A request to `/mcp` with a session id, from a client that reads JSON and streams.
    pub fn in_session(&self, method: Method, token: &str, session_id: &str) -> RequestBuilder {
        let request = self
            .bare(method, "/mcp")
            .bearer_auth(token)
            .header("mcp-session-id", session_id);
        request.header("accept", "application/json, text/event-stream")
    }

    /// Sends a `modern` request at once. The future gives its reply, whatever the status.
    pub fn begin_modern(
        &self,
        token: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Value> + use<> {
        let sending = tokio::spawn(self.post_modern_as(token, modern(method, params)).send());
        async move { sending.await.unwrap().unwrap().json().await.unwrap() }
    }
}

/// The settings of keys that may use everything, and whose tokens are their names.
pub fn keys(names: &[&str]) -> String {
    let key = |name| format!("[keys.{name}]\ntoken = '{name}'\ntools = ['*']\nresources = ['*']\n");
    names.iter().map(key).collect()
}
