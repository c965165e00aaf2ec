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

    /// Ends a `wait`, since any change from before a stream opened was announced to nobody.
    pub fn note_stream_opened(&self) {
        self.arrived.notify_one();
    }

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
