//! The error for a document that cannot be used.

use std::fmt::Display;

use crate::client::Error;

/// Why a document, or one of its files or operations, cannot be used, as in "it is empty".
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct DocumentError(String);

impl DocumentError {
    /// An error with this message.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl From<DocumentError> for Error {
    fn from(error: DocumentError) -> Self {
        Self::Unusable(error.0)
    }
}
