//! Other MCP servers, as sources.

mod health;
mod lists;
mod pool;
mod router;
mod session;
mod subscriptions;
mod supervisor;
mod tasks;
mod translate;
mod upstream;
mod watchers;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
pub use session::Phase;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use upstream::Upstream;

use super::Changes;
use crate::client::SizeLimit;
use crate::limits::ResultMemory;
use crate::settings::Settings;

/// The upstreams that are running, which outlive a reload that leaves them alone.
pub struct Upstreams {
    running: Mutex<BTreeMap<String, Arc<Upstream>>>,
    shared: Shared,
}

/// What all sessions of all upstreams have in common.
#[derive(Clone, Default)]
struct Shared {
    changes: Changes,
    size_limit: SizeLimit,
    memory: ResultMemory,
    supervisors: TaskTracker,
    stopping: CancellationToken,
}

impl Upstreams {
    /// No upstream runs until `apply`.
    pub fn new(changes: Changes, memory: ResultMemory) -> Self {
        Self {
            running: Mutex::default(),
            shared: Shared {
                changes,
                memory,
                ..Shared::default()
            },
        }
    }

    /// Starts what is new, and retires what is gone once its calls have ended. The rest keeps
    /// running. It returns the upstreams in force, by name.
    pub fn apply(&self, settings: &Settings) -> BTreeMap<String, Arc<Upstream>> {
        self.shared.size_limit.set(settings.server.max_result_bytes);
        let mut running = self.running.lock();
        let mut before = std::mem::take(&mut *running);
        for (name, wanted) in &settings.upstreams {
            let Some(launch) = &wanted.launch else {
                continue;
            };
            let upstream = match before.remove(name) {
                Some(same) if same.pool.reconfigure(wanted) => same,
                replaced => {
                    let listing = replaced.map(|old| old.retire()).unwrap_or_default();
                    Upstream::start(name, wanted, launch, listing, &self.shared)
                }
            };
            running.insert(name.clone(), upstream);
        }
        for gone in before.values() {
            gone.retire();
        }
        running.clone()
    }

    /// The upstreams in force.
    pub fn all(&self) -> Vec<Arc<Upstream>> {
        self.running.lock().values().cloned().collect()
    }

    /// Waits until each upstream's first attempt to connect has ended.
    pub async fn probed(&self) {
        for upstream in self.all() {
            upstream.pool.primary.first_attempt().await;
        }
    }

    /// Ends every session and child, without waiting for calls.
    pub async fn shut_down(&self) {
        self.shared.stopping.cancel();
        self.shared.supervisors.close();
        self.shared.supervisors.wait().await;
    }
}
