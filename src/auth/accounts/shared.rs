//! The state that the accounts at all upstreams share.

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::{Notify, watch};

use crate::audit::Audit;
use crate::outbound::Guard;
use crate::store::Store;

/// What all accounts have in common, and what a reload may change without ending their sessions.
pub struct Common {
    pub store: ArcSwap<Store>,
    pub guard: ArcSwap<Guard>,
    pub audit: ArcSwapOption<Audit>,
    /// Grows with each login and logout, after which an account must be read again.
    pub revision: watch::Sender<u64>,
    pub changed_here: Notify,
}

impl Common {
    pub fn note_change(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }
}
