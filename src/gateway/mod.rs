//! Lists and calls tools, resources and prompts for a caller, whatever their source and transport.
//!
//! `dispatch` is the one road that a request takes, and each of its steps has a file.

mod about;
mod admit;
mod ask;
mod authorize;
mod catalog;
mod cut;
mod dispatch;
mod exit;
mod journey;
mod lists;
mod offered;
mod own_tools;
mod record;
mod reload;
mod resolve;
mod restrictions;
mod rewrite;
mod rules;
pub mod search;
mod shown;
mod status;
mod subscriptions;
mod tasks;
mod trail;
mod upkeep;
mod uris;
mod view;
mod warnings;

use std::sync::Arc;

pub use about::About;
use arc_swap::ArcSwap;
use axum::http::HeaderName;
use catalog::Catalog;
pub use reload::Reloader;
use restrictions::Restrictions;
pub use restrictions::check_restrictions;
pub use rules::confirmation;
pub use status::Status;
pub use subscriptions::{ListChanges, Subscription};
use tokio_util::sync::CancellationToken;
use view::{View, Views};
pub use warnings::{declared_problem, settings_warnings};

use crate::audit::Audit;
use crate::auth::{Caller, Keys, StateSigner};
use crate::limits::{Limits, ResultMemory, Slots};
use crate::secrets::Recipient;
use crate::settings::{CallerField, Settings};
use crate::sources::{Change, Changes, Queues, Upstreams};
use crate::store::Store;
use crate::tools::{Registry, Services};

/// What a reload may change. A request loads it once, and sees it from its start to its end.
pub struct Snapshot {
    pub settings: Settings,
    pub keys: Keys,
    pub audit: Option<Audit>,
    pub signer: Arc<StateSigner>,
    /// The request's headers that a caller must be given, or `None` if nothing needs its request.
    pub wanted_headers: Option<Vec<HeaderName>>,
    credentials_from_requests: Vec<(Recipient, CallerField)>,
    catalog: Catalog,
    views: Views,
    restrictions: Restrictions,
    shown_definitions: shown::ShownDefinitions,
}

impl Snapshot {
    fn new(
        registry: Registry,
        upstreams: &Upstreams,
        queues: &Queues,
        before: Option<&Self>,
    ) -> Self {
        let settings = registry.services.settings.clone();
        let catalog = Catalog::new(&settings, registry, upstreams.apply(&settings), queues);
        let restrictions_before = before.map(|before| &before.restrictions);
        Self {
            keys: Keys::new(&settings, before.map_or(&Keys::default(), |it| &it.keys)),
            audit: Audit::of(&settings),
            signer: Arc::new(StateSigner::new(&settings.server.state_secret)),
            wanted_headers: settings.wanted_headers(),
            credentials_from_requests: settings.credentials_from_requests(),
            views: Views::new(&settings, &catalog),
            restrictions: Restrictions::new(&settings, &catalog, restrictions_before),
            shown_definitions: Default::default(),
            catalog,
            settings,
        }
    }

    /// Whether there is a view, or an upstream, of this name.
    pub fn has_view(&self, name: &str) -> bool {
        self.views.get(Some(name)).is_some()
    }

    /// The names of the views in which this caller could find something.
    pub fn views_for(&self, caller: &Caller) -> Vec<&str> {
        self.views.names_for(&caller.grant)
    }

    /// The upstreams at which this caller has, or could connect, an account of their own.
    pub fn accounts_for(&self, caller: &Caller) -> Vec<&str> {
        let mut names = self.views_for(caller);
        let upstreams = &self.settings.upstreams;
        names.retain(|name| upstreams.get(*name).is_some_and(|it| it.is_per_caller()));
        names
    }

    fn view_of(&self, caller: &Caller) -> Option<&View> {
        self.views.get(caller.view.as_deref())
    }
}

/// Everything that outlives a reload.
pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
    pub upstreams: Upstreams,
    command_queues: Queues,
    cut_results: Arc<cut::KeptResults>,
    embedder: Arc<search::Embedder>,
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
        let settings = &registry.services.settings;
        result_memory.set_limit(settings.server.max_result_memory_bytes);
        let upstreams = Upstreams::new(settings, changes.clone(), result_memory.clone());
        let command_queues = Queues::default();
        let snapshot = Snapshot::new(registry, &upstreams, &command_queues, None);
        let limits = Limits::default();
        limits.share_through(snapshot.settings.rate_limit.redis_url.get());
        Arc::new(Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            upstreams,
            command_queues,
            cut_results: Arc::default(),
            embedder: Arc::default(),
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
        let new = Arc::new(Snapshot::new(
            registry,
            &self.upstreams,
            &self.command_queues,
            Some(&old),
        ));
        self.snapshot.store(new.clone());
        old.keys.revoke_all_but(&new.keys);
        self.limits
            .share_through(settings.rate_limit.redis_url.get());
        self.result_memory
            .set_limit(settings.server.max_result_memory_bytes);
        self.changes.announce(Change::everything());
    }

    /// The store in force.
    pub fn store(&self) -> Arc<Store> {
        self.upstreams.keyrings.store()
    }

    /// Whether the audit is on.
    pub fn is_audited(&self) -> bool {
        self.snapshot.load().audit.is_some()
    }

    /// The settings in force, and what was made from them.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
