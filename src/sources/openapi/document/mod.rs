//! An OpenAPI document with the files that it refers to.

mod contents;
mod error;
mod fetch;
mod load;
mod node;
mod parse;

pub use contents::Document;
pub use error::DocumentError;
pub use load::{Fingerprint, load};
pub use node::Node;
