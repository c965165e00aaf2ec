//! A file for each layer. `http::router` gives their order.

pub mod auth;
pub mod logging;
pub mod origin;
pub mod rate_limit;
pub mod view;
