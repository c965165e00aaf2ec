//! Other MCP servers, as sources.

mod eviction;
mod health;
mod id_digest;
mod lists;
mod personal;
mod pool;
mod router;
mod session;
mod subscriptions;
mod supervisor;
mod target;
mod tasks;
mod translate;
mod upstream;
mod watchers;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use upstream::Upstream;

use super::Changes;
use crate::client::SizeLimit;
use crate::limits::ResultMemory;

/// What all sessions of all upstreams have in common.
#[derive(Clone, Default)]
pub struct Shared {
    pub changes: Changes,
    pub size_limit: SizeLimit,
    memory: ResultMemory,
    supervisors: TaskTracker,
    stopping: CancellationToken,
}

impl Shared {
    /// Creates the shared state, with no sessions.
    pub fn new(changes: Changes, memory: ResultMemory) -> Self {
        Self {
            changes,
            memory,
            ..Self::default()
        }
    }

    /// Ends every session and child, without waiting for calls.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}
