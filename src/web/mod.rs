//! Reading the web.

pub mod search;
