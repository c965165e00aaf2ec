//! Another MCP server, of the 2025 kind, that does as its tools' arguments say and remembers what it was sent.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{Value, eventually, json};

type Out = UnboundedSender<Value>;

#[derive(Default)]
pub struct Memory {
    pub messages: Vec<Value>,
    pub headers: Vec<HeaderMap>,
    pub tools: Vec<Value>,
    pub sessions: Vec<String>,
    /// While set, a tool call over HTTP gets 503.
    pub is_busy: bool,
    /// While set, an unknown session gets 400 and an error, as from the TypeScript SDK's examples.
    pub forgets_with_400: bool,
    streams: Vec<Out>,
}

#[derive(Clone)]
pub struct Peer {
    pub memory: Arc<Mutex<Memory>>,
    pub url: String,
    /// A script for `bash -c` that makes this a stdio server, by piping to a socket of the test's.
    pub script: String,
}

pub fn tool(name: &str) -> Value {
    let properties = json!({ "text": { "type": "string" }, "steps": { "type": "integer" } });
    json!({ "name": name, "description": format!("The {name} tool"), "inputSchema": { "type": "object", "properties": properties } })
}

impl Peer {
    pub async fn start() -> Self {
        let (web, pipe) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        let tools = ["echo", "reply", "count", "hang", "ask"].map(tool).into();
        let peer = Self {
            memory: Arc::new(Mutex::new(Memory {
                tools,
                ..Memory::default()
            })),
            url: format!("http://{}/mcp", web.local_addr().unwrap()),
            script: format!(
                "exec 3<>/dev/tcp/127.0.0.1/{} 4<&0; cat <&4 >&3 & exec cat <&3",
                pipe.local_addr().unwrap().port()
            ),
        };
        let routes = Router::new()
            .route("/sse", get(open_legacy))
            .route("/messages/{stream}", post(over_legacy));
        tokio::spawn(
            axum::serve(web, routes.fallback(over_http).with_state(peer.clone())).into_future(),
        );
        let this = peer.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = pipe.accept().await {
                let ((reader, mut writer), (out, mut outgoing), this) =
                    (stream.into_split(), unbounded_channel(), this.clone());
                this.memory.lock().streams.push(out.clone());
                tokio::spawn(async move {
                    let mut lines = BufReader::new(reader).lines();
                    loop {
                        tokio::select! {
                            Ok(Some(line)) = lines.next_line() => this.take(serde_json::from_str(&line).unwrap(), out.clone()),
                            Some(message) = outgoing.recv() => drop(writer.write_all(format!("{message}\n").as_bytes()).await),
                        }
                    }
                });
            }
        });
        peer
    }

    /// Its table in the settings, as a child that first runs the shell commands `before`.
    pub fn as_child(&self, name: &str, before: &str) -> String {
        format!(
            "[upstreams.{name}]\ncommand = 'bash'\nargs = ['-c', '''{before}\n{}''']\n",
            self.script
        )
    }

    pub fn as_url(&self, name: &str) -> String {
        format!("[upstreams.{name}]\nurl = '{}'\n", self.url)
    }

    pub fn sent(&self, method: &str) -> Vec<Value> {
        self.memory
            .lock()
            .messages
            .iter()
            .filter(|message| message["method"] == method)
            .cloned()
            .collect()
    }

    /// Waits for the `count`th message of this method.
    pub async fn got(&self, method: &str, count: usize) -> Value {
        eventually(method, async || self.sent(method).get(count - 1).cloned()).await
    }

    pub fn add_tool(&self, tool: Value) {
        let mut memory = self.memory.lock();
        memory.tools.push(tool);
        memory.streams.retain(|out| {
            out.send(json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" }))
                .is_ok()
        });
    }

    fn take(&self, message: Value, out: Out) {
        self.memory.lock().messages.push(message.clone());
        if let (Some(id), true) = (message.get("id").cloned(), message["method"].is_string()) {
            let this = self.clone();
            tokio::spawn(async move {
                let mut reply = this.answer(&message, &out).await;
                (reply["jsonrpc"], reply["id"]) = (json!("2.0"), id);
                let _ = out.send(reply);
            });
        }
    }

    async fn answer(&self, message: &Value, out: &Out) -> Value {
        let (params, arguments) = (&message["params"], &message["params"]["arguments"]);
        let said = |text: String| json!({ "content": [{ "type": "text", "text": text }] });
        let result = match (
            message["method"].as_str().unwrap(),
            params["name"].as_str().unwrap_or_default(),
        ) {
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": { "listChanged": true }, "resources": {}, "prompts": {} },
                "serverInfo": { "name": "peer", "version": "1" },
            }),
            ("tools/list", _) => {
                let (tools, at) = (
                    &self.memory.lock().tools,
                    params["cursor"]
                        .as_str()
                        .map_or(0, |at| at.parse().unwrap()),
                );
                let next = Some(at + 2).filter(|next| *next < tools.len());
                json!({ "tools": tools[at..next.unwrap_or(tools.len())], "nextCursor": next.map(|next| next.to_string()) })
            }
            ("tools/call", "reply") => return arguments.clone(),
            ("tools/call", "hang") => std::future::pending().await,
            ("tools/call", "count") => {
                for step in 1..=arguments["steps"].as_u64().unwrap() {
                    let report = json!({ "progressToken": params["_meta"]["progressToken"], "progress": step, "message": arguments["text"] });
                    let _ = out.send(json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": report }));
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
                said(
                    arguments["text"]
                        .as_str()
                        .unwrap()
                        .repeat(arguments["times"].as_u64().unwrap_or(1) as usize),
                )
            }
            ("tools/call", "ask") => {
                if arguments["forget"] == true {
                    self.memory.lock().sessions.clear();
                }
                let _ =
                    out.send(json!({ "jsonrpc": "2.0", "id": "s1", "method": "sampling/createMessage", "params": {} }));
                loop {
                    if let Some(reply) = self
                        .memory
                        .lock()
                        .messages
                        .iter()
                        .find(|message| message["id"] == "s1")
                    {
                        break said(reply["error"]["code"].to_string());
                    }
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            }
            ("tools/call", _) => said(arguments.to_string()),
            ("resources/list", _) => {
                json!({ "resources": [{ "uri": "note://a/1?x=é", "name": "one" }] })
            }
            ("resources/templates/list", _) => {
                json!({ "resourceTemplates": [{ "uriTemplate": "note://a/{id}", "name": "notes" }] })
            }
            ("resources/read", _) => {
                json!({ "contents": [{ "uri": params["uri"], "text": params["uri"] }] })
            }
            ("prompts/list", _) => json!({ "prompts": [{ "name": "greet" }] }),
            ("prompts/get", name) => {
                let content = json!({ "type": "resource", "resource": { "uri": "note://a/1", "text": format!("{name} {arguments}") } });
                json!({ "messages": [{ "role": "user", "content": content }] })
            }
            _ => return json!({ "error": { "code": -32601, "message": "Method not found" } }),
        };
        json!({ "result": result })
    }
}

async fn over_http(
    State(peer): State<Peer>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (message, (out, outgoing)): (Value, _) = (
        serde_json::from_str(&body).unwrap_or_default(),
        unbounded_channel(),
    );
    let mut memory = peer.memory.lock();
    memory.headers.push(headers.clone());
    let mut session = headers
        .get("mcp-session-id")
        .map(|id| id.to_str().unwrap().to_owned())
        .unwrap_or_default();
    if memory.is_busy && message["method"] == "tools/call" {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    } else if message["method"] == "initialize" {
        session = memory.headers.len().to_string();
        memory.sessions.push(session.clone());
    } else if !memory.sessions.contains(&session) {
        let error =
            json!({ "code": -32000, "message": "Bad Request: No valid session ID provided" });
        let reply = Json(json!({ "jsonrpc": "2.0", "id": message["id"], "error": error }));
        let is_400 = memory.forgets_with_400;
        return if is_400 {
            (StatusCode::BAD_REQUEST, reply).into_response()
        } else {
            StatusCode::NOT_FOUND.into_response()
        };
    }
    if let Some(status) = message["params"]["arguments"]["http_status"].as_u64() {
        memory.messages.push(message.clone());
        let arguments = &message["params"]["arguments"];
        let id = arguments.get("id").unwrap_or(&message["id"]);
        let reply = json!({ "jsonrpc": "2.0", "id": id, "error": arguments["error"] });
        return (StatusCode::from_u16(status as u16).unwrap(), Json(reply)).into_response();
    } else if method == Method::DELETE {
        memory.sessions.retain(|open| *open != session);
        return StatusCode::OK.into_response();
    } else if method == Method::GET {
        memory.streams.push(out);
    } else {
        drop(memory);
        peer.take(message.clone(), out);
        if message.get("id").is_none() || message.get("method").is_none() {
            return StatusCode::ACCEPTED.into_response();
        }
    }
    ([("mcp-session-id", session)], Sse::new(events(outgoing))).into_response()
}

fn events(outgoing: UnboundedReceiver<Value>) -> impl Stream<Item = Result<Event, Infallible>> {
    UnboundedReceiverStream::new(outgoing)
        .map(|message| Ok(Event::default().data(message.to_string())))
}

async fn open_legacy(State(peer): State<Peer>) -> Response {
    let (mut memory, (out, outgoing)) = (peer.memory.lock(), unbounded_channel());
    let session = memory.streams.len().to_string();
    let endpoint = Event::default()
        .event("endpoint")
        .data(format!("messages/{session}"));
    memory.streams.push(out);
    memory.sessions.push(session);
    Sse::new(stream::iter([Ok(endpoint)]).chain(events(outgoing))).into_response()
}

async fn over_legacy(
    State(peer): State<Peer>,
    Path(stream): Path<usize>,
    Json(message): Json<Value>,
) -> StatusCode {
    if !peer.memory.lock().sessions.contains(&stream.to_string()) {
        return StatusCode::NOT_FOUND;
    }
    let out = peer.memory.lock().streams[stream].clone();
    peer.take(message, out);
    StatusCode::ACCEPTED
}

/// Whether the process whose id is in this file still runs. A zombie does not.
pub fn is_running(pid_file: &std::path::Path) -> bool {
    let pid = std::fs::read_to_string(pid_file).unwrap();
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}
