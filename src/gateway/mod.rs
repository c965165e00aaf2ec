//! Lists and calls tools, resources and prompts for a caller, whatever their source and transport.
//!
//! `dispatch` is the one road that a request takes, and each of its steps has a file.

mod about;
mod admit;
mod ask;
mod authorize;
mod catalog;
mod dispatch;
mod journey;
mod lists;
mod record;
mod reload;
mod resolve;
mod rewrite;
mod status;
mod subscriptions;
mod tasks;
mod uris;
mod warnings;

use std::sync::Arc;

pub use about::About;
use arc_swap::ArcSwap;
use catalog::Catalog;
pub use reload::Reloader;
pub use status::Status;
pub use subscriptions::{ListChanges, Subscription};
use tokio_util::sync::CancellationToken;
pub use warnings::{declared_problem, settings_warnings};

use crate::auth::{Keys, StateSigner};
use crate::limits::{Limits, ResultMemory, Slots};
use crate::settings::Settings;
use crate::sources::{Change, Changes, Upstreams};
use crate::tools::{Registry, Services};

/// What a reload may change. A request loads it once, and sees it from its start to its end.
pub struct Snapshot {
    pub settings: Settings,
    pub keys: Keys,
    pub signer: Arc<StateSigner>,
    catalog: Catalog,
}

impl Snapshot {
    fn new(registry: Registry, upstreams: &Upstreams, keys_before: &Keys) -> Self {
        let settings = registry.services.settings.clone();
        Self {
            keys: Keys::new(&settings, keys_before),
            signer: Arc::new(StateSigner::new(&settings.server.state_secret)),
            catalog: Catalog::new(&settings, registry, upstreams.apply(&settings)),
            settings,
        }
    }
}

/// Everything that outlives a reload.
pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
    pub upstreams: Upstreams,
    changes: Changes,
    limits: Limits,
    /// The calls that are running.
    pub in_flight: Slots,
    /// The streams that stay open with no call running.
    pub streams: Slots,
    subscriptions: Slots,
    /// The results that are on their way to a client.
    pub result_memory: ResultMemory,
    /// Fires when no more requests will come, so that those streams should end.
    pub closing: CancellationToken,
}

impl Gateway {
    /// Starts the upstreams, without waiting for them.
    pub fn new(settings: &Settings) -> Arc<Self> {
        Self::with_tools(Registry::built_in(Services::new(settings)))
    }

    fn with_tools(registry: Registry) -> Arc<Self> {
        let changes = Changes::default();
        let result_memory = ResultMemory::default();
        result_memory.set_limit(registry.services.settings.server.max_result_memory_bytes);
        let upstreams = Upstreams::new(changes.clone(), result_memory.clone());
        let snapshot = Snapshot::new(registry, &upstreams, &Keys::default());
        let limits = Limits::default();
        limits.share_through(snapshot.settings.rate_limit.redis_url.get());
        Arc::new(Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            upstreams,
            changes,
            limits,
            in_flight: Slots::default(),
            streams: Slots::default(),
            subscriptions: Slots::default(),
            result_memory,
            closing: CancellationToken::new(),
        })
    }

    /// Calls in flight finish under the old settings, unless their key is gone.
    fn reload(&self, settings: &Settings) {
        let old = self.snapshot();
        let registry = Registry::built_in(Services::new(settings));
        let new = Arc::new(Snapshot::new(registry, &self.upstreams, &old.keys));
        self.snapshot.store(new.clone());
        old.keys.revoke_all_but(&new.keys);
        self.limits
            .share_through(settings.rate_limit.redis_url.get());
        self.result_memory
            .set_limit(settings.server.max_result_memory_bytes);
        self.changes.announce(Change::everything());
    }

    /// The settings in force, and what was made from them.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
