//! The agent's error.

use crate::client;
use crate::protocol::RpcError;

/// A sentence that tells the user, or the model, why a turn or a call has failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(pub String);

impl AgentError {
    pub fn new(sentence: impl ToString) -> Self {
        Self(sentence.to_string())
    }
}

impl From<client::Error> for AgentError {
    fn from(error: client::Error) -> Self {
        match error {
            client::Error::Rpc(_) => Self::new(error),
            _ => Self(format!("The server failed: {error}")),
        }
    }
}

impl From<RpcError> for AgentError {
    fn from(error: RpcError) -> Self {
        Self(error.message())
    }
}
