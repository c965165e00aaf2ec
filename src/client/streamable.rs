//! Streamable HTTP: a POST for each message, answered by JSON or a stream. Older revisions may keep a session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use serde_json::Value;
use url::Url;

use super::Error;
use super::http::{self, EVENT_STREAM, Remote};
use super::switchboard::{Switchboard, rpc_error};
use crate::outbound::{self, BodyError};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

pub struct Streamable {
    remote: Remote,
    board: Arc<Switchboard>,
    /// Where redirects last led, and the headers of the session.
    state: Mutex<(Url, HeaderMap)>,
    /// For each tool, the arguments that its schema wants repeated in a header, as JSON pointers.
    mirrored: Mutex<HashMap<String, Vec<(String, HeaderName)>>>,
}

impl Streamable {
    pub fn new(remote: &Remote, board: Arc<Switchboard>) -> Self {
        let state = Mutex::new((remote.url.clone(), HeaderMap::new()));
        Self {
            remote: remote.clone(),
            board,
            state,
            mirrored: Mutex::default(),
        }
    }

    /// The same server, with no session.
    pub fn sibling(&self, board: Arc<Switchboard>) -> Self {
        Self::new(&self.remote, board)
    }

    pub fn agree(&self, revision: &str) {
        self.state.lock().1.extend(
            HeaderValue::from_str(revision).map(|value| (HeaderName::from_static(VERSION), value)),
        );
    }

    /// Sends a request in the session, and returns the response whatever its status.
    async fn exchange(
        &self,
        method: Method,
        message: Option<&Value>,
        more: HeaderMap,
    ) -> Result<Response, Error> {
        let (url, mut headers) = self.state.lock().clone();
        let accept = if message.is_some() {
            "application/json, text/event-stream"
        } else {
            EVENT_STREAM
        };
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers.extend(more);
        let finish = |request: reqwest::RequestBuilder| {
            message
                .into_iter()
                .fold(request.headers(headers.clone()), |request, body| {
                    request.json(body)
                })
        };
        self.remote.send(method, &url, finish).await
    }

    /// Whether a ping is refused too, which shows that a refusal was about the session and not about one call.
    async fn is_forgotten(&self, status: u16) -> bool {
        let response = self
            .exchange(Method::POST, Some(&http::session_probe()), HeaderMap::new())
            .await;
        response.is_ok_and(|response| response.status() == status)
    }

    async fn request(
        &self,
        method: Method,
        message: Option<&Value>,
        more: HeaderMap,
    ) -> Result<Response, Error> {
        let response = self.exchange(method, message, more).await?;
        if response.status().is_success() {
            let mut state = self.state.lock();
            state.0 = response.url().clone();
            if message.is_some_and(|message| message["method"] == "initialize") {
                state.1.extend(
                    response
                        .headers()
                        .get(SESSION)
                        .map(|id| (HeaderName::from_static(SESSION), id.clone())),
                );
            }
            return Ok(response);
        }
        let status = response.status().as_u16();
        let (error, body) = http::refusal(response).await;
        let is_answer = message
            .and_then(|message| message.get("id"))
            .is_some_and(|id| *id == body["id"])
            && body["error"].is_object();
        if !matches!(status, 400 | 404) {
            return Err(error);
        }
        // The specification says 404 for a forgotten session, and many servers say 400. Either may also be the outcome of
        // a call that ran, which must not be sent again.
        let said = error.to_string().to_lowercase();
        let may_be_forgotten = message.is_some()
            && self.state.lock().1.contains_key(SESSION)
            && (!is_answer || said.contains("session") || said.contains("not initialized"));
        let is_plain_404 = status == 404 && !is_answer;
        if may_be_forgotten && (is_plain_404 || self.is_forgotten(status).await) {
            return Err(Error::Forgotten);
        }
        Err(if is_answer {
            rpc_error(&body["error"])
        } else {
            error
        })
    }

    pub async fn send(&self, message: &Value) -> Result<(), Error> {
        let response = self
            .request(Method::POST, Some(message), self.modern_headers(message))
            .await?;
        let Some(id) = message["id"]
            .as_u64()
            .filter(|_| message["method"].is_string())
        else {
            return Ok(());
        };
        if http::is_stream(&response) {
            return self.read_stream(response, Some(id)).await;
        } else if response.status() == 202 {
            return Ok(());
        }
        let body = outbound::read_body(response, self.board.max_message())
            .await
            .map_err(|error| match error {
                BodyError::TooLarge(_) => Error::TooLarge(self.board.size_limit.get()),
                BodyError::Broken(error) => http::lost(&error),
            })?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if reply["jsonrpc"] == "2.0" && reply["id"].is_null() && reply["error"].is_object() {
            return Err(rpc_error(&reply["error"]));
        }
        let _ = self.board.receive(reply);
        if self.board.is_waiting(id) {
            Err(Error::NotMcp("its reply is not JSON-RPC".into()))
        } else {
            Ok(())
        }
    }

    /// Reads until request `id` is answered, or with none, to the end.
    async fn read_stream(&self, response: Response, id: Option<u64>) -> Result<(), Error> {
        let (mut events, mut last_event, mut pause) =
            (http::events(response, &self.board), None, 500);
        loop {
            while let Some(event) = events.try_next().await? {
                if let Some(reply) =
                    http::message(&event).and_then(|message| self.board.receive(message))
                {
                    self.request(Method::POST, Some(&reply), HeaderMap::new())
                        .await
                        .map_err(Error::in_mid_call)?;
                }
                (last_event, pause) = (event.id.or(last_event), event.retry.unwrap_or(pause));
                if id.is_some_and(|id| !self.board.is_waiting(id)) {
                    // A stream read to its end frees its connection for the next request.
                    tokio::spawn(tokio::time::timeout(Duration::from_secs(1), events.count()));
                    return Ok(());
                }
            }
            // A server that numbers its events may end the stream early, and go on when asked.
            let ended = || Error::Lost("its event stream ended".into());
            let resume = last_event
                .as_deref()
                .filter(|_| id.is_some())
                .and_then(|last| HeaderValue::from_str(last).ok())
                .ok_or_else(ended)?;
            tokio::time::sleep(Duration::from_millis(pause.max(50))).await;
            let headers =
                HeaderMap::from_iter([(HeaderName::from_static("last-event-id"), resume)]);
            events = http::events(
                self.request(Method::GET, None, headers)
                    .await
                    .map_err(|_| ended())?,
                &self.board,
            );
        }
    }

    pub async fn listen(&self) -> Result<(), Error> {
        let response = self.request(Method::GET, None, HeaderMap::new()).await?;
        if !http::is_stream(&response) {
            return Err(Error::NotMcp("it sends no event stream".into()));
        }
        self.board.changed.notify_one();
        self.read_stream(response, None).await
    }

    pub async fn end_session(&self) {
        if self.state.lock().1.contains_key(SESSION) {
            let _ = self.request(Method::DELETE, None, HeaderMap::new()).await;
        }
    }

    pub fn learn_headers(&self, tools: &[Value]) {
        fn find(schema: &Value, at: &str, found: &mut Vec<(String, HeaderName)>) {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                let pointer = format!("{at}/{}", name.replace('~', "~0").replace('/', "~1"));
                let header = property["x-mcp-header"]
                    .as_str()
                    .and_then(|header| format!("mcp-param-{header}").parse().ok());
                found.extend(header.map(|header| (pointer.clone(), header)));
                find(property, &pointer, found);
            }
        }
        let of_tool = |tool: &Value| {
            let mut found = Vec::new();
            find(&tool["inputSchema"], "", &mut found);
            Some((tool["name"].as_str()?.to_owned(), found))
        };
        *self.mirrored.lock() = tools.iter().filter_map(of_tool).collect();
    }

    /// From 2026-07-28 on, headers repeat what a proxy would route by.
    fn modern_headers(&self, message: &Value) -> HeaderMap {
        let params = &message["params"];
        let Some(version) = params["_meta"].get("io.modelcontextprotocol/protocolVersion") else {
            return HeaderMap::new();
        };
        let name = params.get("name").unwrap_or(&params["uri"]);
        let fixed = [
            (VERSION, version),
            ("mcp-method", &message["method"]),
            ("mcp-name", name),
        ];
        let mirrored = self.mirrored.lock();
        let arguments = name
            .as_str()
            .and_then(|name| mirrored.get(name))
            .filter(|_| message["method"] == "tools/call")
            .into_iter()
            .flatten();
        let arguments = arguments.filter_map(|(pointer, header)| {
            Some((header.clone(), params["arguments"].pointer(pointer)?))
        });
        let all = fixed
            .into_iter()
            .map(|(name, value)| (HeaderName::from_static(name), value))
            .chain(arguments);
        all.filter_map(|(name, value)| Some((name, header_value(value)?)))
            .collect()
    }
}

fn header_value(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return None,
    };
    let is_plain = text.bytes().all(|byte| (0x20..0x7f).contains(&byte))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    (if is_plain {
        text
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    })
    .parse()
    .ok()
}
