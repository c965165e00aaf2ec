//! Pure functions on text.

pub mod rank;
pub mod sentences;
pub mod sentiment;
pub mod summary;
pub mod terms;
mod tokens;
