//! What the road knows of a call that a script makes, and tells that script about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::policy::Provenance;
use crate::settings::Profile;

/// A script that is running, with what it has taken over from those that called it.
pub struct CallingScript {
    /// It is 1 if no other script has called this one.
    pub depth: usize,
    pub is_read_only: bool,
    /// The managers with patterns who have stored it, or a script that called it.
    pub makers: Vec<Profile>,
    /// The calls so far of all scripts of this request.
    pub calls: Arc<AtomicUsize>,
    /// A script lends its own slot of `server.max_in_flight`, and its own place among the running
    /// scripts, to one of its calls at a time. So its calls never wait for what it holds itself.
    pub slot: Semaphore,
    pub place: Semaphore,
}

/// One call of a script's.
pub struct InnerCall<'s> {
    pub script: &'s CallingScript,
    is_a_sent_write: AtomicBool,
    /// Where its result is from, as far as any rule's `after` counts that.
    pub provenances: Mutex<Vec<Provenance>>,
}

impl<'s> InnerCall<'s> {
    pub fn of(script: &'s CallingScript) -> Self {
        Self {
            script,
            is_a_sent_write: AtomicBool::new(false),
            provenances: Mutex::default(),
        }
    }

    /// Whether it has been handed to its source, and its tool is not read-only.
    pub fn is_a_sent_write(&self) -> bool {
        self.is_a_sent_write.load(Relaxed)
    }

    pub fn set_is_a_sent_write(&self, is_one: bool) {
        self.is_a_sent_write.store(is_one, Relaxed);
    }
}
