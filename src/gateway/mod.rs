//! Lists and calls tools, resources and prompts for a caller, whatever their source and the transport.

mod call;
mod content;
mod guard;
mod reload;
mod warnings;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub use call::Call;
pub use reload::Reloader;
use rmcp::model::Tool;
use tokio_util::sync::CancellationToken;
pub use warnings::settings_warnings;

use crate::auth::{Caller, Keys};
use crate::limits::{Limits, Slots};
use crate::settings::Settings;
use crate::sources::mcp::{Reserved, Upstreams};
use crate::tools::{PROMPTS, Prompt, Registry, Services};

/// What one request sees of the settings, from its start to its end.
pub struct Snapshot {
    pub settings: Settings,
    pub keys: Keys,
    registry: Registry,
}

impl Snapshot {
    fn new(settings: Settings, keys_before: &Keys) -> Self {
        Self {
            keys: Keys::new(&settings, keys_before),
            registry: Registry::built_in(Services::new(&settings)),
            settings,
        }
    }

    fn is_enabled(&self, tool: &str) -> bool {
        !self.settings.tools.disabled.disables(tool.into())
    }

    fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.registry
            .definitions()
            .filter(|tool| self.is_enabled(&tool.name))
    }

    fn prompts(&self) -> impl Iterator<Item = &'static Prompt> {
        PROMPTS.iter().filter(|prompt| self.is_enabled(prompt.tool))
    }
}

pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
    pub upstreams: Arc<Upstreams>,
    limits: Limits,
    pub in_flight: Slots,
    /// Streams that stay open with no call running.
    pub streams: Slots,
    /// No more requests will come, so those streams should end.
    pub closing: CancellationToken,
}

impl Gateway {
    /// Starts the upstreams, without waiting for them.
    pub fn new(settings: Settings) -> Arc<Self> {
        Self::with_snapshot(Snapshot::new(settings, &Keys::default()))
    }

    fn with_snapshot(snapshot: Snapshot) -> Arc<Self> {
        let (upstreams, limits, in_flight, streams, closing) = Default::default();
        let gateway = Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            upstreams,
            limits,
            in_flight,
            streams,
            closing,
        };
        gateway.apply();
        Arc::new(gateway)
    }

    fn apply(&self) {
        let snapshot = self.snapshot();
        let built_in: Vec<&str> = snapshot
            .registry
            .definitions()
            .map(|tool| &*tool.name)
            .collect();
        let reserved = Reserved {
            tools: snapshot.tools().map(|tool| tool.name.to_string()).collect(),
            prompts: snapshot
                .prompts()
                .map(|prompt| prompt.name.into())
                .collect(),
            prefixes: Reserved::default_prefixes(&snapshot.settings),
            disabled: snapshot.settings.tools.disabled.beyond(&built_in),
        };
        self.limits
            .share_through(snapshot.settings.rate_limit.redis_url.get());
        self.upstreams.apply(&snapshot.settings, reserved);
    }

    /// Calls in flight finish under the old settings, unless their key is gone.
    fn reload(&self, settings: Settings) {
        let old = self.snapshot();
        let new = Arc::new(Snapshot::new(settings, &old.keys));
        self.snapshot.store(new.clone());
        old.keys.revoke_all_but(&new.keys);
        self.apply();
        self.upstreams.changed.send_replace(());
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub async fn list_tools(&self, caller: &Caller) -> Vec<Tool> {
        let (catalog, snapshot) = (self.upstreams.settled().await, self.snapshot());
        let ours = snapshot
            .tools()
            .filter(|tool| caller.grant.allows_tool((&*tool.name).into()));
        let theirs = catalog
            .tools
            .iter()
            .filter(|listed| caller.grant.allows_tool(listed.name()));
        ours.chain(theirs.map(|listed| &listed.definition))
            .cloned()
            .collect()
    }
}
