//! The ways in which a source can fail a request.

use std::fmt::Display;

use crate::client::Error;
use crate::protocol::{Json, RpcError, code};
use crate::telemetry::Outcome;
use crate::tools::ArgumentError;

/// The outcome of a request that cannot succeed until someone logs in.
pub const NEEDS_LOGIN: Outcome = Outcome::Refused("needs_login");

/// Why a request gave no result of its own.
#[derive(Debug)]
pub enum Failure {
    /// A message for the caller. After a tool call the model reads it, and can try something else.
    Message(Outcome, String),
    /// An upstream gave no answer. The caller is told the message, and the log the reason.
    Upstream { message: String, reason: String },
    /// A command or an API reported a failure. The caller gets the message, the log the reason.
    Answered { message: String, reason: String },
    /// A JSON-RPC error, whatever the request was.
    Protocol(Outcome, RpcError),
    /// The source has no such tool, prompt, resource or task. Another source may have it.
    NotFound,
    /// The policy changed while the request waited. Nothing was sent, and it must be decided again.
    DecideAgain,
}

impl Failure {
    /// Converts an error from a server. `subject`, such as "Upstream docs", starts the message.
    pub fn of(subject: &str, error: Error) -> Self {
        let reason = error.for_the_log();
        let message = match error {
            Error::Rpc(error) => return error.into(),
            error if error.needs_login() => {
                return Self::Message(NEEDS_LOGIN, format!("{subject} cannot be used: {error}"));
            }
            Error::Lost(why) => format!(
                "{subject} failed in mid-call: {why}. The call may have run, and was not sent again"
            ),
            error => format!("{subject} failed: {error}"),
        };
        Self::Upstream { message, reason }
    }

    /// A tool error with this message, for example about arguments that cannot be used.
    pub fn refusal(why: impl Display) -> Self {
        Self::Message(Outcome::ToolError, why.to_string())
    }

    /// A JSON-RPC error that says that the request's parameters are wrong.
    pub fn invalid_params(why: impl Display) -> Self {
        RpcError::invalid_params(why.to_string()).into()
    }

    /// The caller lacks a value that the settings need, or has one that cannot be sent.
    pub fn missing_caller_value(subject: &str, why: impl Display) -> Self {
        let message = format!("{subject} cannot be used: {why}");
        Self::Message(Outcome::Refused("caller_value"), message)
    }

    /// The caller's key has been removed.
    pub fn revoked() -> Self {
        let error = RpcError::new(
            code::REVOKED,
            "The key was revoked, or its caller was blocked",
        );
        Self::Protocol(Outcome::Cancelled, error)
    }

    /// Returns the failure with each of its texts, or its JSON-RPC error, passed through a change.
    pub fn reworded(
        self,
        text: impl Fn(String) -> String,
        json: impl FnOnce(Json) -> Json,
    ) -> Self {
        match self {
            Self::Message(outcome, message) => Self::Message(outcome, text(message)),
            Self::Upstream { message, reason } => Self::Upstream {
                message: text(message),
                reason: text(reason),
            },
            Self::Answered { message, reason } => Self::Answered {
                message: text(message),
                reason: text(reason),
            },
            Self::Protocol(outcome, error) => {
                Self::Protocol(outcome, RpcError::from_json(json(error.into())))
            }
            Self::NotFound | Self::DecideAgain => self,
        }
    }

    /// The outcome that the log and the audit record.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Message(outcome, _) | Self::Protocol(outcome, _) => *outcome,
            Self::Upstream { .. } => Outcome::UpstreamError,
            Self::Answered { .. } => Outcome::ToolError,
            Self::NotFound => Outcome::Error,
            Self::DecideAgain => Outcome::Cancelled,
        }
    }

    /// Converts the failure to a JSON-RPC error.
    pub fn into_error(self) -> RpcError {
        match self {
            Self::Protocol(_, error) => error,
            Self::Message(_, message)
            | Self::Upstream { message, .. }
            | Self::Answered { message, .. } => RpcError::internal(message),
            Self::NotFound | Self::DecideAgain => RpcError::internal("No source took the request"),
        }
    }

    /// A result is larger than `server.max_result_bytes`.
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

impl From<ArgumentError> for Failure {
    fn from(error: ArgumentError) -> Self {
        Self::refusal(error)
    }
}
