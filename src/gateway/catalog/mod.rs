//! What the sources offer, under the names that clients see.
//!
//! Each source has its own indexed part, which is built again only when that source's lists change.

mod naming;
mod normalize;
mod part;
mod schema;
mod time_limit;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub use naming::{APP_SCHEME, Naming, prefix_of};
use parking_lot::Mutex;
pub use part::{Entry, Index, Part, clash};
use time_limit::TimeLimit;

use crate::auth::Grant;
use crate::protocol::ClientProfile;
use crate::settings::Settings;
use crate::sources::mcp::Upstream;
use crate::sources::{BuiltIn, Files, Listing, RequestContext, Source};
use crate::tools::Registry;

/// The sources in force.
pub struct Catalog {
    /// Of two that offer one name, the earlier has it. Upstreams come last.
    pub mounts: Vec<Arc<Mount>>,
    pub upstream_count: usize,
}

impl Catalog {
    /// Our own sources, and then the upstreams by name.
    pub fn new(
        settings: &Settings,
        registry: Registry,
        upstreams: BTreeMap<String, Arc<Upstream>>,
    ) -> Self {
        let own = |source: Arc<dyn Source>| {
            let timeout_secs = settings.tools.timeout_secs;
            let time_limit = TimeLimit {
                section: "tools".into(),
                timeout_secs,
                max_timeout_secs: timeout_secs,
            };
            Mount::new(source, Naming::of_our_own(settings), time_limit)
        };
        let files = Files::new(registry.services.roots.clone());
        let mut mounts = vec![own(Arc::new(BuiltIn::new(registry)))];
        if Files::TOOLS
            .iter()
            .any(|tool| !settings.tools.disabled.disables((*tool).into()))
        {
            mounts.push(own(Arc::new(files)));
        }
        let upstream_count = upstreams.len();
        let reserved = naming::Reserved::new(settings);
        for (name, source) in upstreams {
            let Some(upstream) = settings.upstreams.get(&name) else {
                continue;
            };
            let time_limit = TimeLimit {
                section: format!("upstreams.{name}"),
                timeout_secs: upstream.timeout_secs,
                max_timeout_secs: upstream.longest_call_secs(),
            };
            mounts.push(Mount::new(
                source,
                Naming::of_upstream(&name, upstream, &reserved),
                time_limit,
            ));
        }
        Self {
            mounts,
            upstream_count,
        }
    }
}

/// A source, with the settings by which it is offered.
pub struct Mount {
    pub source: Arc<dyn Source>,
    pub naming: Naming,
    pub time_limit: TimeLimit,
    /// A part for each listing that the source still keeps.
    parts: Mutex<Vec<(Weak<Listing>, Arc<Part>)>>,
}

impl Mount {
    fn new(source: Arc<dyn Source>, naming: Naming, time_limit: TimeLimit) -> Arc<Self> {
        Arc::new(Self {
            source,
            naming,
            time_limit,
            parts: Mutex::default(),
        })
    }

    /// The name by which grants know the source.
    pub fn name(&self) -> &str {
        &self.naming.source
    }

    /// Whether a grant could allow anything of this source's.
    pub fn may_serve(&self, grant: &Grant) -> bool {
        grant.allows_source(self.name()) || grant.allows_some_tool_under(self.naming.stem())
    }

    /// What the source is known to offer this client, or any client.
    pub fn current(&self, client: Option<&ClientProfile>) -> Arc<Part> {
        self.part_for(&self.source.listed(client))
    }

    /// What the source offers, after a bounded wait for lists that are about to arrive.
    pub async fn settled(&self, context: Option<&RequestContext>) -> Arc<Part> {
        self.part_for(&self.source.list(context).await)
    }

    fn part_for(&self, listing: &Arc<Listing>) -> Arc<Part> {
        let mut parts = self.parts.lock();
        if let Some((_, part)) = parts
            .iter()
            .find(|(known, _)| known.as_ptr() == Arc::as_ptr(listing))
        {
            return part.clone();
        }
        parts.retain(|(known, _)| known.strong_count() > 0);
        let part = Arc::new(Part::new(listing, &self.naming));
        parts.push((Arc::downgrade(listing), part.clone()));
        part
    }
}
