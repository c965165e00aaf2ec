//! The checks that come before a handler, a file for each. `super::routes` gives their order.

pub mod auth;
pub mod logging;
pub mod origin;
pub mod panic;
pub mod rate_limit;
pub mod view;
