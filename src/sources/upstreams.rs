//! The upstreams that are running, of either kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::connect::Connect;
use super::{Change, Changes, Health, Source, mcp, openapi};
use crate::auth::accounts::Keyrings;
use crate::limits::ResultMemory;
use crate::settings::{self, Settings};

/// One table of `[upstreams]` at work.
#[derive(Clone)]
pub enum Upstream {
    Mcp(Arc<mcp::Upstream>),
    OpenApi(Arc<openapi::Upstream>),
}

impl Upstream {
    /// What the gateway lists and calls, under the upstream's name.
    pub fn source(&self, name: &str) -> Arc<dyn Source> {
        let (source, keyring): (Arc<dyn Source>, _) = match self {
            Self::Mcp(server) => (server.clone(), &server.keyring),
            Self::OpenApi(api) => (api.clone(), &api.keyring),
        };
        match keyring
            .clone()
            .filter(|keyring| keyring.settings().per_caller)
        {
            Some(keyring) => Arc::new(Connect::new(name, source, keyring)),
            None => source,
        }
    }

    /// Whether it can be used, since when, and why not.
    pub fn health(&self) -> Health {
        match self {
            Self::Mcp(server) => server.health(),
            Self::OpenApi(api) => api.health(),
        }
    }

    /// How many sessions or children it has connected.
    pub fn session_count(&self) -> usize {
        match self {
            Self::Mcp(server) => server.session_count(),
            Self::OpenApi(_) => 0,
        }
    }

    /// The last lines that its children have written to stderr.
    pub fn recent_stderr(&self) -> Vec<String> {
        match self {
            Self::Mcp(server) => server.recent_stderr(),
            Self::OpenApi(_) => Vec::new(),
        }
    }

    /// Connects to a server anew, or reads an API's document anew. It does not wait for that.
    pub fn restart(&self) {
        match self {
            Self::Mcp(server) => server.restart(),
            Self::OpenApi(api) => api.restart(),
        }
    }

    async fn first_attempt(&self) {
        match self {
            Self::Mcp(server) => server.first_attempt().await,
            Self::OpenApi(api) => api.first_attempt().await,
        }
    }

    fn retire(&self) {
        match self {
            Self::Mcp(server) => server.retire(),
            Self::OpenApi(api) => api.retire(),
        }
    }
}

/// The upstreams in force. An MCP server outlives a reload that leaves it alone.
pub struct Upstreams {
    running: Mutex<BTreeMap<String, Upstream>>,
    shared: mcp::Shared,
    changes: Changes,
    pub keyrings: Keyrings,
}

impl Upstreams {
    /// No upstream runs until `apply`.
    pub fn new(settings: &Settings, changes: Changes, memory: ResultMemory) -> Self {
        Self {
            running: Mutex::default(),
            shared: mcp::Shared::new(changes.clone(), memory),
            changes,
            keyrings: Keyrings::new(settings),
        }
    }

    /// Starts what is new, and retires what is gone once its calls have ended. The rest keeps
    /// running. It returns the upstreams in force, by name.
    pub fn apply(&self, settings: &Settings) -> BTreeMap<String, Upstream> {
        let max_result_bytes = settings.server.max_result_bytes;
        self.shared.size_limit.set(max_result_bytes);
        self.keyrings.apply(settings);
        let mut running = self.running.lock();
        let mut before = std::mem::take(&mut *running);
        for (name, wanted) in &settings.upstreams {
            let keyring = self.keyrings.get(name);
            let upstream = match before.remove(name) {
                Some(Upstream::Mcp(same)) if same.reconfigure(wanted, keyring.as_ref()) => {
                    Some(Upstream::Mcp(same))
                }
                old => self.start(name, wanted, old, max_result_bytes),
            };
            running.extend(upstream.map(|upstream| (name.clone(), upstream)));
        }
        before.values().for_each(Upstream::retire);
        running.clone()
    }

    /// The old one's tools stay listed until its successor has its own.
    fn start(
        &self,
        name: &str,
        wanted: &settings::Upstream,
        old: Option<Upstream>,
        max_result_bytes: usize,
    ) -> Option<Upstream> {
        old.iter().for_each(Upstream::retire);
        let keyring = self.keyrings.get(name);
        if let Some(api) = &wanted.api {
            let predecessor = match &old {
                Some(Upstream::OpenApi(old)) => Some(&**old),
                _ => None,
            };
            let limits = openapi::Limits {
                max_in_flight: wanted.max_in_flight,
                max_result_bytes,
            };
            let started =
                openapi::Upstream::start(name, api, limits, keyring, predecessor, &self.changes);
            return Some(Upstream::OpenApi(started));
        }
        let launch = wanted.launch.as_ref()?;
        let listing = old
            .map(|old| old.source(name).listed(None))
            .unwrap_or_default();
        let started = mcp::Upstream::start(name, wanted, launch, keyring, listing, &self.shared);
        Some(Upstream::Mcp(started))
    }

    /// The upstreams in force, by name.
    pub fn all(&self) -> BTreeMap<String, Upstream> {
        self.running.lock().clone()
    }

    /// Waits until each upstream's first attempt to connect has ended.
    pub async fn probed(&self) {
        for upstream in self.all().values() {
            upstream.first_attempt().await;
        }
    }

    /// Tells each caller whose account is connected or disconnected that their lists have changed.
    /// It never returns.
    pub async fn follow_logins(&self) {
        let announcing = self.keyrings.follow(|account| {
            let caller = account.caller.clone();
            self.changes.announce(Change {
                source: Some(account.upstream.as_str().into()),
                concerns: Arc::new(move |client| {
                    caller.is_empty() || *client.id.caller.name == caller
                }),
                ..Change::everything()
            });
        });
        announcing.await;
    }

    /// Ends every session and child, without waiting for calls.
    pub async fn shut_down(&self) {
        self.all().values().for_each(Upstream::retire);
        self.shared.shut_down().await;
    }
}
