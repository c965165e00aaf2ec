//! Pure functions on text.

mod excerpt;
pub mod rank;
pub mod sentences;
pub mod sentiment;
pub mod summary;
pub mod terms;
mod tokens;

pub use excerpt::{excerpt, quote};
