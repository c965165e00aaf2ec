//! The errors of reading a page.

use std::sync::Arc;

use reqwest::StatusCode;
use url::Url;

use crate::text::excerpt;

/// A page could not be read. The message is a sentence for the caller.
#[derive(Debug, thiserror::Error)]
#[error("Cannot fetch {url}: {cause}")]
pub struct FetchError {
    pub(super) url: String,
    pub(super) cause: Arc<LoadError>,
}

/// Why a download or its conversion failed. The message ends a `FetchError`'s sentence.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the server answered HTTP {0}")]
    Status(StatusCode),
    #[error("{0}")]
    Other(String),
}

impl LoadError {
    /// Makes an error that callers need not tell apart from others.
    pub fn other(reason: impl ToString) -> Self {
        Self::Other(reason.to_string())
    }

    /// Adds that the error happened at the target of a redirect.
    pub fn after_redirect(self, target: &Url) -> Self {
        let target = excerpt(target.as_str(), 200);
        Self::Other(format!("it redirects to {target}, and {self}"))
    }
}
