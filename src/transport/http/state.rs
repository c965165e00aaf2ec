//! What all requests share, and what is known of each one.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::refusal::Refusal;
use crate::audit::Entry;
use crate::auth::sign_in::{Event, SignIns};
use crate::console::OpenQuestions;
use crate::control::{Reloader, Snapshot};
use crate::gateway::Gateway;
use crate::limits::Slots;
use crate::protocol::CallerId;
use crate::server::{Connection, Server};
use crate::telemetry::{Outcome, Record};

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

impl Exchange {
    /// Refuses the request if signing in is off.
    pub fn sign_ins(&self) -> Result<&Arc<SignIns>, Refusal> {
        let sign_ins = self.snapshot.sign_ins.as_ref();
        sign_ins.ok_or_else(|| Refusal::not_found("Signing in is off (sign_in.enabled)"))
    }

    /// Records that a sign-in has begun or ended, if the audit is on.
    pub fn audit_sign_in(&self, event: Event) {
        if let Some(audit) = &self.snapshot.audit {
            let mut entry =
                Entry::new(event.name, &event.caller, Outcome::Ok.name()).within(&self.record);
            entry.name = event.person.map(Into::into);
            entry.client = Some(event.client.into());
            entry.reason = event.reason.map(Into::into);
            audit.add(&entry);
        }
    }
}

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    /// It is past `server.max_connections`, and was let in only because it may be a probe.
    pub is_over_connection_limit: bool,
}
