//! The steps of `dispatch`, a file for each.

pub mod admit;
pub mod approve;
pub mod confirm;
pub mod decide;
pub mod exposure;
pub mod hooks;
mod links;
pub mod quota;
pub mod record;
pub mod reply;
pub mod resolve;
pub mod screen;
mod script_bounds;
mod send;
