//! An HTTP API as a source, described by its OpenAPI document.
//!
//! `document` reads the document, `tools` makes a definition and a plan of each operation, and
//! `call` builds a request from a plan. The document itself is not kept.

mod call;
mod document;
mod tools;
mod upstream;

pub use upstream::{Limits, Upstream};
