//! What a model server says when it fails.

use reqwest::StatusCode;
use serde_json::Value;

use crate::text::quote;

const MAX_QUOTED_CHARS: usize = 300;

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
    pub(super) kind: String,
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

/// Returns the error in a reply that had a success status, if there is one.
pub fn reported_error(reply: &Value) -> Option<LlmError> {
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
pub fn refusal_message(status: StatusCode, reply: &Value, body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let plain = Some(body.trim()).filter(|text| !text.is_empty() && !text.starts_with(['<', '{']));
    let message = error_message(reply).or(plain).or(status.canonical_reason());
    quote(message.unwrap_or_default(), MAX_QUOTED_CHARS)
}
