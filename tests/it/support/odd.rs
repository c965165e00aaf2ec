//! An MCP server over HTTP that answers in the usual way, but for what a test makes it do.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::{App, Setup, Value, json, tool};

/// One HTTP request that the server got.
#[derive(Clone)]
pub struct Seen {
    /// The JSON-RPC method of a POST, or else `GET` or `DELETE`.
    pub method: String,
    pub headers: HeaderMap,
    pub message: Value,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name);
        value.map_or("", |value| value.to_str().unwrap())
    }

    pub fn reply(&self, result: Value) -> Response {
        let reply = json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result });
        Json(reply).into_response()
    }

    pub fn usual_response(&self) -> Response {
        match self.method.as_str() {
            "initialize" => {
                let capabilities = json!({ "tools": {}, "resources": {}, "prompts": {} });
                let greeting =
                    json!({ "protocolVersion": "2025-03-26", "capabilities": capabilities });
                let session = rand::random::<u64>().to_string();
                ([("mcp-session-id", session)], self.reply(greeting)).into_response()
            }
            "tools/list" => self.reply(json!({ "tools": [tool("t")] })),
            "tools/call" => self.reply(json!({ "content": [{ "type": "text", "text": "done" }] })),
            "server/discover" | "GET" => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ if self.message.get("id").is_none() => StatusCode::ACCEPTED.into_response(),
            _ => self.reply(json!({ "prompts": [], "resources": [], "resourceTemplates": [] })),
        }
    }
}

pub struct OddServer {
    seen: Arc<Mutex<Vec<Seen>>>,
    pub address: SocketAddr,
    pub settings: String,
}

impl OddServer {
    /// The usual response is sent wherever `oddity` gives none.
    pub async fn start(oddity: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = seen.clone();
        let oddity = Arc::new(oddity);
        let handle = move |method: Method, headers: HeaderMap, body: String| {
            let message: Value = serde_json::from_str(&body).unwrap_or_default();
            let method = message["method"].as_str().unwrap_or(method.as_str()).into();
            let request = Seen {
                method,
                headers,
                message,
            };
            log.lock().push(request.clone());
            std::future::ready(oddity(&request).unwrap_or_else(|| request.usual_response()))
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        let settings = format!("[upstreams.u]\nurl = 'http://{address}/mcp'\n");
        Self {
            seen,
            address,
            settings,
        }
    }

    /// A gateway with this server as the upstream `u`.
    pub async fn gateway(&self) -> App {
        Setup::new().config(&self.settings).start().await
    }

    pub fn all_seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub fn seen(&self, method: &str) -> Vec<Seen> {
        let mut all = self.all_seen();
        all.retain(|request| request.method == method);
        all
    }
}
