use std::time::Duration;

use rmcp::model::ErrorData;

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
    #[error("{} (error {})", .0.message, .0.code.0)]
    Rpc(Box<ErrorData>),
    #[error("it does not speak MCP here: {0}")]
    NotMcp(String),
    #[error("it did not answer within {} seconds", .0.as_secs())]
    Timeout(Duration),
    #[error("its reply is larger than {0} bytes (server.max_result_bytes)")]
    TooLarge(usize),
    #[error(
        "it asks for more input (input_required), and toolgate offers no sampling, elicitation or roots"
    )]
    NeedsInput,
}

impl Error {
    /// A failure of some other message, as it bears on a request that the server already has, and may have run.
    pub(super) fn in_mid_call(self) -> Self {
        if matches!(self, Self::Unreachable(_) | Self::Forgotten) {
            Self::Lost(self.to_string())
        } else {
            self
        }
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
