//! MCP's messages and vocabulary, for the server and the client alike.

mod capabilities;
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

pub use capabilities::Capabilities;
pub use client::{CallerId, ClientId, ClientProfile, Contact, LogFilter, LogLevel, SessionLink};
pub use downstream::{Downstream, Silent};
pub use error::{RpcError, code};
pub use json::{Json, Object, TooLarge};
pub use message::{Answer, ListKind, Message, Request, RequestId, method};
pub use revision::{Era, LAST_HANDSHAKE, MODERN, REVISIONS};
