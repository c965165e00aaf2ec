//! Defines `Gateway`, the state that all requests share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::definitions::DefinitionCache;
use super::kept_results::KeptResults;
use crate::catalog::search::Embedder;
use crate::control::{Control, Purpose, Snapshot};
use crate::limits::{ResultMemory, Slots, Turns};
use crate::policy::Policy;
use crate::tools::Registry;

/// The policy in force, and what requests hold or leave behind.
pub struct Gateway {
    pub control: Arc<Control>,
    pub(super) cut_results: Arc<KeptResults>,
    pub(super) definitions: DefinitionCache,
    pub(super) embedder: Arc<Embedder>,
    /// The calls that are running.
    pub in_flight: Slots,
    /// The streams that stay open with no call running.
    pub streams: Slots,
    pub(super) subscriptions: Slots,
    pub(super) awaiting_approval: Slots,
    /// The scripts that are running.
    pub(super) scripts: Turns,
    /// Fires when no more requests will come, so that those streams should end.
    pub closing: CancellationToken,
}

impl Gateway {
    /// Puts a policy in force. It starts the upstreams, without waiting for them.
    pub fn start(policy: Arc<Policy>, purpose: Purpose) -> Arc<Self> {
        Self::over(Control::start(policy, purpose, Registry::built_in))
    }

    pub(super) fn over(control: Arc<Control>) -> Arc<Self> {
        Arc::new(Self {
            control,
            cut_results: Arc::default(),
            definitions: DefinitionCache::default(),
            embedder: Arc::default(),
            in_flight: Slots::default(),
            streams: Slots::default(),
            subscriptions: Slots::default(),
            awaiting_approval: Slots::default(),
            scripts: Turns::default(),
            closing: CancellationToken::new(),
        })
    }

    /// The snapshot in force.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.control.snapshot()
    }

    /// The memory for results that are on their way to a client.
    pub fn result_memory(&self) -> &ResultMemory {
        &self.control.shared.result_memory
    }
}
