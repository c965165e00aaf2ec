//! Collects a server's `list_changed` notifications until the lists are read again.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::protocol::ListKind;

/// The announcements of one connection.
#[derive(Default)]
pub struct Announcements {
    announced: Mutex<Announced>,
    arrived: Notify,
}

/// The changes that have been announced since they were last taken.
#[derive(Default)]
pub struct Announced {
    pub kinds: BTreeSet<ListKind>,
    /// How many announcements the connection has had in all.
    pub count: u64,
}

impl Announcements {
    pub fn note_change(&self, kind: ListKind) {
        let mut announced = self.announced.lock();
        announced.kinds.insert(kind);
        announced.count += 1;
        self.arrived.notify_one();
    }

    /// Ends a `wait` when an announcement may have been missed, as before a stream has opened.
    pub fn mark_lists_stale(&self) {
        self.arrived.notify_one();
    }

    /// Waits until a list may have changed: the server says so, or a stream for that has opened.
    pub async fn wait(&self) {
        self.arrived.notified().await;
    }

    pub fn count(&self) -> u64 {
        self.announced.lock().count
    }

    pub fn take(&self) -> Announced {
        let mut announced = self.announced.lock();
        Announced {
            kinds: std::mem::take(&mut announced.kinds),
            count: announced.count,
        }
    }
}
