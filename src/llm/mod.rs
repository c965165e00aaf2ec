//! This is the one client for OpenAI-compatible servers. They differ in details, so replies are
//! read loosely.

pub mod embeddings;
mod error;
mod stream;

use std::time::Duration;

pub use error::{LlmError, Refused};
use error::{refusal_message, reported_error};
use reqwest::Response;
use serde_json::Value;
use stream::text_of;
use tokio::time::{Instant, timeout_at};

use crate::outbound::{self, BodyError, Connector};
use crate::settings::{Endpoint, Secret};

const MAX_REPLY_BYTES: usize = 4 << 20;

/// A model server, and how to ask it.
pub struct Server<'a> {
    pub base_url: &'a Endpoint,
    pub key: &'a Secret,
    /// It limits a whole reply or, of one that is streamed, each wait.
    pub timeout: Duration,
}

async fn until<T>(
    due: Instant,
    work: impl Future<Output = Result<T, LlmError>>,
) -> Result<T, LlmError> {
    timeout_at(due, work).await.or(Err(LlmError::Timeout))?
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
        let due = Instant::now() + self.timeout;
        let response = until(due, self.send("chat/completions", body)).await?;
        if outbound::is_event_stream(&response) && response.status().is_success() {
            return stream::read_choice(response, self.timeout, on_text).await;
        }
        first_choice(until(due, self.read(response)).await?)
    }

    async fn post(&self, route: &str, body: &Value) -> Result<Value, LlmError> {
        let asking = async { self.read(self.send(route, body).await?).await };
        until(Instant::now() + self.timeout, asking).await
    }

    async fn send(&self, route: &str, body: &Value) -> Result<Response, LlmError> {
        let connector = Connector::default();
        let client = connector
            .client(self.base_url.url())
            .map_err(|error| LlmError::Other(error.to_string()))?;
        let mut request = client.post(self.base_url.join(route)).json(body);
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

/// Returns a choice's text, from either route. It is empty when the model wrote none.
pub fn text(choice: &Value) -> String {
    match &choice["message"]["content"] {
        Value::Null => text_of(&choice["text"]),
        content => text_of(content),
    }
}
