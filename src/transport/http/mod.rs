//! The HTTP service. `routes` has its paths and the order of its layers.

mod about;
mod admin;
mod body;
mod connections;
mod console;
mod events;
mod extract;
mod listener;
mod mcp;
mod media;
mod middleware;
mod public_url;
mod refusal;
mod replicas;
mod routes;
mod sign_in;
mod sse;
mod state;

pub use admin::{APPROVALS_PATH, RELOAD_PATH};
pub use listener::{bind, serve};
use refusal::Refusal;
use state::{App, Exchange};
