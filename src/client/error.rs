//! What can go wrong between us and a server.

use std::time::Duration;

use crate::auth::accounts::LoginError;
use crate::process::StartError;
use crate::protocol::RpcError;

/// Each message completes a sentence about the server, which it calls "it".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request never left, so it is safe to send again.
    #[error("{0}")]
    Unreachable(String),
    /// The server no longer knows our session, and ran nothing.
    #[error("it has forgotten the session")]
    Forgotten,
    /// The request may have run.
    #[error("{0}")]
    Lost(String),
    #[error("it answered HTTP {status}: {message}")]
    Status { status: u16, message: String },
    /// The server has sent `Retry-After`.
    #[error(
        "it answered HTTP {status} and asks us to wait ({message}). Try again in {} seconds",
        .wait.as_secs_f64().ceil()
    )]
    Busy {
        status: u16,
        message: String,
        wait: Duration,
    },
    #[error("{0}")]
    Rpc(RpcError),
    #[error("it does not speak MCP here: {0}")]
    NotMcp(String),
    /// The server's answer cannot be used.
    #[error("{0}")]
    Unusable(String),
    #[error("it did not answer within {} seconds", .0.as_secs())]
    Timeout(Duration),
    #[error("its reply is larger than {0} bytes (server.max_result_bytes)")]
    TooLarge(usize),
    #[error(
        "the tool ran, but its result was dropped, since this caller's earlier results have not \
         been taken (server.max_result_memory_bytes)"
    )]
    Unread,
    #[error("it needs an answer from the client (input_required), and got none: {0}")]
    NoAnswer(String),
    /// We have no token that the server accepts, and nothing has run.
    #[error(transparent)]
    Login(#[from] LoginError),
}

/// Runs `work`, and fails with `Error::Timeout` if it takes longer than `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.map_err(|_| Error::Timeout(limit))?
}

impl From<StartError> for Error {
    fn from(error: StartError) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl Error {
    /// The connection was closed from our side.
    pub(super) fn closed() -> Self {
        Self::Lost("the connection was closed".into())
    }

    /// Turns an error that is safe to retry into `Lost`, for a call that has reached the server.
    pub fn into_unretryable(self) -> Self {
        match self {
            Self::Unreachable(_) | Self::Forgotten | Self::Login(_) => Self::Lost(self.to_string()),
            other => other,
        }
    }

    /// Returns the server's `Retry-After`.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Busy { wait, .. } => Some(*wait),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status, 429 | 500..),
            _ => matches!(
                self,
                Self::Lost(_)
                    | Self::Unreachable(_)
                    | Self::Busy { .. }
                    | Self::Login(LoginError::Failed(_))
            ),
        }
    }

    /// Whether a list that fails in this way calls for a new connection.
    pub fn ends_the_connection(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status, 401 | 403 | 502..=504),
            _ => matches!(self, Self::Unreachable(_) | Self::Forgotten) || self.needs_login(),
        }
    }

    /// Whether only a person's login can help.
    pub fn needs_login(&self) -> bool {
        matches!(self, Self::Login(LoginError::Needed(_)))
    }

    /// Returns the error's class, for a metric's label.
    pub fn kind(&self) -> String {
        let word = match self {
            Self::Status { status, .. } | Self::Busy { status, .. } => {
                return format!("http_{status}");
            }
            Self::Unreachable(_) => "unreachable",
            Self::Forgotten | Self::Lost(_) => "lost",
            Self::Timeout(_) => "timeout",
            Self::Login(_) => "login",
            Self::TooLarge(_) | Self::Unread => "too_large",
            Self::Rpc(_) | Self::NotMcp(_) | Self::Unusable(_) | Self::NoAnswer(_) => "protocol",
        };
        word.into()
    }

    /// Returns the text for the log. It leaves out the server's words, which may repeat the call's
    /// arguments.
    pub fn for_the_log(&self) -> String {
        match self {
            Self::Status { status, .. } | Self::Busy { status, .. } => {
                let status = reqwest::StatusCode::from_u16(*status).unwrap_or_default();
                format!("it answered HTTP {status}")
            }
            Self::Rpc(error) => format!("it answered with error {}", error.code()),
            Self::NoAnswer(_) => "it needs an answer from the client, and got none".into(),
            other => other.to_string(),
        }
    }

    /// Whether the server was reached, and rejected the method, the revision or the transport.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Rpc(_)) || self.may_be_another_transport()
    }

    pub(super) fn may_be_another_transport(&self) -> bool {
        matches!(
            self,
            Self::Status {
                status: 400 | 404 | 405 | 406 | 415,
                ..
            } | Self::NotMcp(_)
        )
    }
}
