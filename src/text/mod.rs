//! Splits, ranks, scores and shortens text. Nothing here reads a file or the network.

mod excerpt;
pub mod query;
pub mod rank;
pub mod sentences;
pub mod sentiment;
pub mod summary;
pub mod terms;
mod tokens;

pub use excerpt::{excerpt, quote, shorten};
