//! What can go wrong between us and a server.

use std::time::Duration;

use crate::protocol::RpcError;

/// Each reads as the end of a sentence about the server.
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
    #[error("{0}")]
    Rpc(RpcError),
    #[error("it does not speak MCP here: {0}")]
    NotMcp(String),
    #[error("it did not answer within {} seconds", .0.as_secs())]
    Timeout(Duration),
    #[error("its reply is larger than {0} bytes (server.max_result_bytes)")]
    TooLarge(usize),
    #[error("it needs an answer from the client (input_required), and got none: {0}")]
    NoAnswer(String),
}

impl Error {
    /// The connection was closed from our side.
    pub(super) fn closed() -> Self {
        Self::Lost("the connection was closed".into())
    }

    /// Another message's failure, as it bears on a request that the server has, and may have run.
    pub(super) fn in_mid_call(self) -> Self {
        match self {
            Self::Unreachable(_) | Self::Forgotten => Self::Lost(self.to_string()),
            other => other,
        }
    }

    /// Whether a server answered, and would not be spoken to in this way.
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
