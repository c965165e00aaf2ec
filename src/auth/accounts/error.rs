//! The error of an account.

use crate::auth::oauth::OAuthError;
use crate::store::StoreError;

/// Why a request has no token. Each reads as the end of a sentence about the upstream.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginError {
    /// Only a person can help, and this says how.
    #[error("{0}")]
    Needed(String),
    /// It may pass.
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for LoginError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<OAuthError> for LoginError {
    fn from(error: OAuthError) -> Self {
        Self::Failed(error.to_string())
    }
}
