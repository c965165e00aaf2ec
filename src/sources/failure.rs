//! The ways in which a source can fail a request.

use crate::client::Error;
use crate::protocol::{RpcError, code};
use crate::telemetry::Outcome;

/// The outcome of a request that only a login can help.
pub const NEEDS_LOGIN: Outcome = Outcome::Refused("needs_login");

/// Why a request gave no result of its own.
#[derive(Debug)]
pub enum Failure {
    /// A sentence. After a tool call the model is told, and can try something else.
    Told(Outcome, String),
    /// An upstream gave no answer. The caller is told the message, and the log the reason.
    Upstream { message: String, reason: String },
    /// A command or an API says that it failed. The message and the reason are as above.
    Answered { message: String, reason: String },
    /// A JSON-RPC error, whatever the request was.
    Protocol(Outcome, RpcError),
    /// The source has no such thing, and another may.
    NotMine,
    /// Nothing has been sent, and the request must be decided again, since it has had to wait.
    DecideAgain,
}

impl Failure {
    /// What an error on the way to a server means for the caller. `subject` starts the sentence.
    pub fn of(subject: &str, error: Error) -> Self {
        let reason = error.for_the_log();
        let message = match error {
            Error::Rpc(error) => return error.into(),
            error if error.needs_login() => {
                return Self::Told(NEEDS_LOGIN, format!("{subject} cannot be used: {error}"));
            }
            Error::Lost(why) => format!(
                "{subject} failed in mid-call: {why}. The call may have run, and was not sent again"
            ),
            error => format!("{subject} failed: {error}"),
        };
        Self::Upstream { message, reason }
    }

    /// A call's arguments cannot be used, and nothing has run.
    pub fn refusal(why: String) -> Self {
        Self::Told(Outcome::ToolError, why)
    }

    /// The caller lacks a value that the settings need, or has one that cannot be sent.
    pub fn no_value(subject: &str, why: &str) -> Self {
        let message = format!("{subject} cannot be used: {why}");
        Self::Told(Outcome::Refused("caller_value"), message)
    }

    /// The caller's key has been removed.
    pub fn revoked() -> Self {
        let error = RpcError::new(code::REVOKED, "The key was revoked");
        Self::Protocol(Outcome::Cancelled, error)
    }

    /// What the log and the audit call it.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Told(outcome, _) | Self::Protocol(outcome, _) => *outcome,
            Self::Upstream { .. } => Outcome::UpstreamError,
            Self::Answered { .. } => Outcome::ToolError,
            Self::NotMine => Outcome::Error,
            Self::DecideAgain => Outcome::Cancelled,
        }
    }

    /// It as a JSON-RPC error.
    pub fn into_error(self) -> RpcError {
        match self {
            Self::Protocol(_, error) => error,
            Self::Told(_, message)
            | Self::Upstream { message, .. }
            | Self::Answered { message, .. } => RpcError::internal(message),
            Self::NotMine | Self::DecideAgain => RpcError::internal("No source took the request"),
        }
    }

    /// A result is past `server.max_result_bytes`.
    pub fn too_large(limit: usize) -> Self {
        Self::refusal(format!(
            "The result is larger than {limit} bytes (server.max_result_bytes). Ask for less"
        ))
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Protocol(Outcome::Error, error)
    }
}
