//! This is the one client for OpenAI-compatible servers. They differ in details, so replies are
//! read loosely.

pub mod embeddings;
mod stream;

use std::time::Duration;

use reqwest::{Response, StatusCode, header};
use serde_json::Value;

use crate::outbound::{self, BodyError, Connector};
use crate::settings::{Endpoint, Secret};
use crate::text::quote;

const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_QUOTED_CHARS: usize = 300;

/// A model server, and how to ask it.
pub struct Server<'a> {
    pub base_url: &'a Endpoint,
    pub key: &'a Secret,
    pub timeout: Duration,
}

/// Why a request got no completion.
#[derive(Debug, thiserror::Error)]
pub enum LlmError {
    #[error("it answered HTTP {}: {}", .0.status, .0.message)]
    Refused(Refused),
    #[error("it did not answer in time")]
    Timeout,
    #[error("{0}")]
    Unreachable(String),
    #[error("the reply is not a completion")]
    NotACompletion,
    #[error("{0}")]
    Other(String),
}

/// An answer with an error status.
#[derive(Debug)]
pub struct Refused {
    pub status: u16,
    pub code: String,
    /// The error's `type`.
    kind: String,
    /// The part of the request that is at fault.
    pub parameter: String,
    pub message: String,
    pub retry_after_secs: Option<u64>,
}

impl Refused {
    /// Whether the server says that it has no such model.
    pub fn is_unknown_model(&self) -> bool {
        self.status == 404 || (self.status == 400 && self.code == "model_not_found")
    }

    /// Whether the account must be paid into. OpenAI says that with the status of a rate limit.
    pub fn is_out_of_credits(&self) -> bool {
        self.status == 402 || self.is_any_of(&["insufficient_quota", "credit_balance_exhausted"])
    }

    /// Whether the messages are more than the model can read.
    pub fn is_context_full(&self) -> bool {
        self.status == 413
            || self.is_any_of(&["context_length_exceeded", "exceed_context_size_error"])
    }

    fn is_any_of(&self, names: &[&str]) -> bool {
        names.contains(&&*self.code) || names.contains(&&*self.kind)
    }
}

impl Server<'_> {
    /// Posts to `chat/completions` or `completions`, and returns the reply's first choice.
    pub async fn complete(&self, route: &str, body: &Value) -> Result<Value, LlmError> {
        first_choice(self.post(route, body).await?)
    }

    /// Returns the first choice of a chat. If the server streams it, `on_text` gets each piece.
    pub async fn chat(
        &self,
        body: &Value,
        on_text: &(dyn Fn(&str) + Sync),
    ) -> Result<Value, LlmError> {
        let response = self.send("chat/completions", body).await?;
        let media_type = response.headers().get(header::CONTENT_TYPE);
        let is_stream =
            media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        if is_stream && response.status().is_success() {
            return stream::read_choice(response, on_text).await;
        }
        first_choice(self.read(response).await?)
    }

    async fn post(&self, route: &str, body: &Value) -> Result<Value, LlmError> {
        self.read(self.send(route, body).await?).await
    }

    async fn send(&self, route: &str, body: &Value) -> Result<Response, LlmError> {
        let connector = Connector::default();
        let client = connector
            .client(self.base_url.url())
            .map_err(|error| LlmError::Other(error.to_string()))?;
        let mut request = client
            .post(self.base_url.join(route))
            .timeout(self.timeout)
            .json(body);
        if let Some(key) = self.key.get() {
            request = request.bearer_auth(key);
        }
        let sent = request.send().await;
        sent.map_err(|error| self.broken(error.into()))
    }

    async fn read(&self, response: Response) -> Result<Value, LlmError> {
        let status = response.status();
        let retry_after_secs = outbound::retry_after_secs(&response);
        let bytes = outbound::read_body(response, MAX_REPLY_BYTES)
            .await
            .map_err(|error| self.broken(error))?;
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();

        if !status.is_success() {
            let field = |name: &str| reply["error"][name].as_str().unwrap_or_default().to_owned();
            return Err(LlmError::Refused(Refused {
                status: status.as_u16(),
                code: field("code"),
                kind: field("type"),
                parameter: field("param"),
                message: refusal_message(status, &reply, &bytes),
                retry_after_secs,
            }));
        }
        Ok(reply)
    }

    fn broken(&self, error: BodyError) -> LlmError {
        match error {
            BodyError::Broken(error) if error.is_timeout() => LlmError::Timeout,
            BodyError::TooLarge(_) => LlmError::Other(error.to_string()),
            error => LlmError::Unreachable(format!("no answer from {}: {error}", self.base_url)),
        }
    }
}

fn first_choice(mut reply: Value) -> Result<Value, LlmError> {
    let choice = reply.pointer_mut("/choices/0").map(Value::take);
    let problem = || reported_error(&reply).unwrap_or(LlmError::NotACompletion);
    choice.filter(Value::is_object).ok_or_else(problem)
}

/// Returns the error in a reply that had a success status, if there is one.
fn reported_error(reply: &Value) -> Option<LlmError> {
    let message = error_message(reply)?;
    Some(LlmError::Other(quote(message, MAX_QUOTED_CHARS)))
}

/// Finds an error's message, which servers put in different fields.
fn error_message(reply: &Value) -> Option<&str> {
    let error = &reply["error"];
    let places = [
        error,
        &error["message"],
        &reply["message"],
        &reply["detail"],
    ];
    places.into_iter().find_map(Value::as_str)
}

/// Returns the message in the JSON, or else a body of plain text, or else the name of the status.
fn refusal_message(status: StatusCode, reply: &Value, body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let plain = Some(body.trim()).filter(|text| !text.is_empty() && !text.starts_with(['<', '{']));
    let message = error_message(reply).or(plain).or(status.canonical_reason());
    quote(message.unwrap_or_default(), MAX_QUOTED_CHARS)
}

/// Returns a choice's text, from either route. It is empty when the model wrote none.
pub fn text(choice: &Value) -> String {
    match &choice["message"]["content"] {
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        content => content
            .as_str()
            .or(choice["text"].as_str())
            .unwrap_or_default()
            .to_owned(),
    }
}
