//! The protocol, on top of rmcp.

pub mod batch;
mod handler;
pub mod message;
pub mod meta;
mod session;

use std::sync::Arc;

pub use handler::Handler;
pub use session::Session;

use crate::auth::Caller;
use crate::limits::Held;
use crate::telemetry::Record;

/// What a transport knows about a message. It travels with the message until the call ends.
#[derive(Clone)]
pub struct Visit {
    pub caller: Caller,
    pub record: Arc<Record>,
    /// The body's share of `server.max_body_memory_bytes`.
    pub memory: Option<Arc<Held>>,
}

impl Visit {
    /// The visit of one message in a batch.
    pub fn member(&self, message: &serde_json::Value) -> Self {
        let record = self.record.part();
        message::describe(message, &record);
        Self {
            caller: self.caller.clone(),
            record,
            memory: self.memory.clone(),
        }
    }
}
