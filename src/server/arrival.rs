//! What a transport knows about a message.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::{ClientSession, Outlet};
use crate::auth::Caller;
use crate::gateway::{Gateway, record_refusal};
use crate::limits::{Allowance, SlotGuard};
use crate::protocol::{Answer, ClientProfile, Downstream, Era, Request, RpcError};
use crate::sources::RequestContext;
use crate::telemetry::{Outcome, Record};

/// A message's sender and context, which are kept until the message has been answered.
#[derive(Clone)]
pub struct Arrival {
    pub caller: Caller,
    pub record: Arc<Record>,
    /// The body's share of `server.max_body_memory_bytes`.
    pub _memory: Option<Arc<SlotGuard>>,
    /// The memory budget to which a large reply is charged.
    pub allowance: Allowance,
    pub session: Option<Arc<ClientSession>>,
    /// Where messages about this request go before its reply, if the client reads them.
    pub outlet: Option<Outlet>,
    /// The `Mcp-Param-*` headers, where the transport and the revision have them.
    pub param_headers: Option<HeaderMap>,
}

impl Arrival {
    /// Returns the arrival of a message with no session, stream or headers.
    pub fn new(caller: Caller, record: Arc<Record>, gateway: &Gateway) -> Self {
        Self {
            allowance: gateway.result_memory().allowance(&caller.name),
            caller,
            record,
            _memory: None,
            session: None,
            outlet: None,
            param_headers: None,
        }
    }

    /// Refuses a request before it reaches the gateway, and records that in the audit.
    pub(super) async fn refuse(
        &self,
        gateway: &Gateway,
        request: &Request,
        error: RpcError,
    ) -> Answer {
        self.record.set_reason(&error.message());
        let snapshot = gateway.snapshot();
        let recording = record_refusal(
            &snapshot,
            request,
            &self.caller,
            &self.record,
            Outcome::Error,
        );
        Box::pin(recording).await;
        Err(error)
    }

    /// Returns what is known of the client before its request is read.
    pub(super) fn client(&self) -> ClientProfile {
        match &self.session {
            Some(session) => session.profile(),
            None => ClientProfile {
                era: Era::Handshake,
                ..ClientProfile::local(self.caller.id())
            },
        }
    }

    pub(super) fn context(
        &self,
        client: ClientProfile,
        downstream: Arc<dyn Downstream>,
    ) -> RequestContext {
        RequestContext::new(
            self.caller.clone(),
            client,
            downstream,
            self.allowance.clone(),
        )
    }
}
