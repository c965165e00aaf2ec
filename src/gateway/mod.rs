//! Lists and calls tools for a caller, whatever the transport.

mod call;
mod content;
mod keys;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub use call::Call;
use rmcp::model::Tool;

use crate::caller::{Caller, matches_any};
use crate::limits::{Limits, Slots};
use crate::settings::Settings;
use crate::tools::{Registry, Services};

/// What one request sees of the settings, from its start to its end.
pub struct Snapshot {
    pub settings: Settings,
    pub keys: keys::Keys,
}

impl Snapshot {
    fn offers(&self, caller: &Caller, tool: &str) -> bool {
        caller.grant.allows_tool(tool) && !matches_any(&self.settings.tools.disabled, tool)
    }
}

pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
    registry: Registry,
    limits: Limits,
    in_flight: Slots,
}

impl Gateway {
    pub fn new(settings: Settings) -> Arc<Self> {
        let registry = Registry::built_in(Services::new(&settings));
        Self::with_registry(settings, registry)
    }

    fn with_registry(settings: Settings, registry: Registry) -> Arc<Self> {
        let snapshot = ArcSwap::from_pointee(Snapshot { keys: keys::Keys::new(&settings), settings });
        Arc::new(Self { snapshot, registry, limits: Limits::default(), in_flight: Slots::default() })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub async fn list_tools(&self, caller: &Caller) -> Vec<Tool> {
        let snapshot = self.snapshot();
        self.registry.definitions().filter(|tool| snapshot.offers(caller, &tool.name)).cloned().collect()
    }
}
