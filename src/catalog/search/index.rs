//! What search keeps of one source's tools.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use tokio::sync::OnceCell;

use super::WordIndex;
use crate::llm::embeddings::Vector;

/// The word index and the embeddings of one source's tools. Each is built once, at first use.
#[derive(Default)]
pub struct PartIndex {
    pub(super) words: OnceCell<WordIndex>,
    /// A vector for each tool.
    pub meanings: OnceLock<Vec<Vector>>,
    pub(super) is_being_embedded: AtomicBool,
}
