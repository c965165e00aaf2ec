//! MCP's messages and vocabulary, for the server and the client alike.

mod client;
mod downstream;
mod error;
pub mod headers;
pub mod json;
mod message;
pub mod meta;
pub mod payload;
mod quirks;
mod revision;
pub mod shape;

pub use client::{CallerId, Capabilities, ClientId, ClientProfile, LogLevel, LogWish, SessionLink};
pub use downstream::{Downstream, Silent};
pub use error::{RpcError, code};
pub use json::{Json, Object};
pub use message::{Answer, ListKind, Message, Request, RequestId, method};
pub use revision::{Era, LAST_HANDSHAKE, MODERN, REVISIONS};
