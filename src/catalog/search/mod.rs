//! Finds the tools that fit a request, by their words and, with `[embeddings]`, by their meaning.

mod cards;
pub mod code;
mod index;
mod interface;
mod meaning;
mod signature;
mod vocabulary;
mod words;

pub use cards::words_of;
pub use index::PartIndex;
pub use interface::{
    CALL_TOOL, FIND_TOOLS, OWN_TOOLS, READ_RESULT, RUN_CODE, Search, definitions, find_definition,
    read_call, unknown_tool, whole_number,
};
pub use meaning::Embedder;
pub use signature::signature;
pub use words::{Card, WordIndex, best_first, score_all};
