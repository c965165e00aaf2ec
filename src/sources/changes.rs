//! Tells listeners that a source's lists have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use smart_default::SmartDefault;
use tokio::sync::broadcast;

use crate::protocol::{ClientProfile, ListKind};

/// A listener that falls further behind is told that everything has changed.
const BACKLOG: usize = 256;

/// One change to some lists.
#[derive(Clone)]
pub struct Change {
    /// The source's name, or `None` if any source may have changed.
    pub source: Option<Arc<str>>,
    /// The lists that changed. The set is empty for a first list, which no client can have missed.
    pub kinds: BTreeSet<ListKind>,
    /// Whether a client sees the lists that changed. A source may keep several.
    pub concerns: Arc<dyn Fn(&ClientProfile) -> bool + Send + Sync>,
}

impl Change {
    /// The policy has changed. Each listener works out what that means for its client.
    pub fn of_the_policy() -> Self {
        Self {
            kinds: BTreeSet::new(),
            ..Self::everything()
        }
    }

    /// Any list may have changed, for any client.
    pub fn everything() -> Self {
        Self {
            source: None,
            kinds: ListKind::ALL.into(),
            concerns: Arc::new(|_| true),
        }
    }
}

/// The channel that changes are announced on.
#[derive(Clone, SmartDefault)]
pub struct Changes(#[default(broadcast::Sender::new(BACKLOG))] broadcast::Sender<Change>);

impl Changes {
    /// Tells every listener.
    pub fn announce(&self, change: Change) {
        let _ = self.0.send(change);
    }

    /// Subscribes to the changes that are announced from now on.
    pub fn listen(&self) -> Listener {
        Listener(self.0.subscribe())
    }
}

/// One listener's end of the channel.
pub struct Listener(broadcast::Receiver<Change>);

impl Listener {
    /// Waits for the next change of any kind, including an upstream's first list.
    pub async fn next(&mut self) -> Change {
        let received = self.0.recv().await;
        received.unwrap_or_else(|_fell_behind| Change::everything())
    }
}
