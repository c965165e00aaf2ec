//! What all requests share, and what is known of each one.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::console::OpenQuestions;
use crate::control::{Reloader, Snapshot};
use crate::gateway::Gateway;
use crate::limits::Slots;
use crate::protocol::CallerId;
use crate::server::{Connection, Server};
use crate::telemetry::Record;

/// What all requests share.
pub struct App {
    pub gateway: Arc<Gateway>,
    pub server: Arc<Server>,
    pub reloader: Arc<Reloader>,
    /// The open streams of the legacy transport.
    pub legacy_streams: Mutex<HashMap<StreamKey, Arc<Connection>>>,
    pub chat_questions: Arc<OpenQuestions>,
    pub body_memory: Slots,
    /// Fires when a shutdown has begun.
    pub draining: CancellationToken,
}

/// A legacy stream's caller and session id.
pub type StreamKey = (CallerId, String);

/// What every layer may know about its request. The logging layer makes it.
pub struct Exchange {
    pub app: Arc<App>,
    pub snapshot: Arc<Snapshot>,
    pub record: Arc<Record>,
    /// The client's address, which a trusted proxy may have given.
    pub address: IpAddr,
    pub is_over_connection_limit: bool,
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    /// It is past `server.max_connections`, and was let in only because it may be a probe.
    pub is_over_connection_limit: bool,
}
