//! Tells whether the policy has changed since a call was decided.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Counts the changes to the policy in force.
#[derive(Clone, Default)]
pub struct Revisions(Arc<AtomicU64>);

/// One state of the policy.
#[derive(Clone)]
pub struct Revision {
    number: u64,
    all: Revisions,
}

impl Revisions {
    /// Returns the revision in force. Call this before taking the policy, so that a change between
    /// the two makes the revision stale.
    pub fn current(&self) -> Revision {
        Revision {
            number: self.0.load(SeqCst),
            all: self.clone(),
        }
    }

    /// Outdates every revision so far. Call it once a change is in force.
    pub fn advance(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Revision {
    /// Whether nothing has changed since.
    pub fn is_current(&self) -> bool {
        self.number == self.all.0.load(SeqCst)
    }
}
