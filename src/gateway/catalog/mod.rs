//! What the sources offer, under the names that clients see.
//!
//! Each source has its own indexed part, which is built again only when that source's lists change.

mod entry;
mod lists;
mod naming;
mod normalize;
mod part;
pub mod portable;
mod schema;
mod time_limit;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

pub use entry::Entry;
pub use lists::Lists;
pub use naming::{APP_SCHEME, Naming, Reserved, prefix_of};
use parking_lot::Mutex;
pub use part::{Index, Part, clash};
use time_limit::TimeLimits;

use crate::limits::cpu;
use crate::secrets::Recipient;
use crate::settings::{Launch, Settings};
use crate::sources::{BuiltIn, Declared, Files, Listing, Queues, RequestContext, Source, Upstream};
use crate::tools::Registry;

/// The sources in force.
pub struct Catalog {
    /// Of two that offer one name, the earlier has it. Upstreams come last.
    pub mounts: Vec<Arc<Mount>>,
    parts_made: Arc<AtomicU64>,
}

impl Catalog {
    /// Our own sources, the declared tools, and then the upstreams by name.
    pub fn new(
        settings: &Settings,
        registry: Registry,
        upstreams: BTreeMap<String, Upstream>,
        queues: &Queues,
    ) -> Self {
        let own = |source: Arc<dyn Source>| {
            let naming = Naming::of_our_own(settings);
            Mount::new(source, naming, TimeLimits::of_our_own(settings))
        };
        let files = Files::new(registry.services.roots.clone());
        let mut mounts = vec![own(Arc::new(BuiltIn::new(registry)))];
        if Files::TOOLS
            .iter()
            .any(|tool| !settings.tools.disabled.restricts((*tool).into()))
        {
            mounts.push(own(Arc::new(files)));
        }
        let reserved = Reserved::new(settings);
        if settings.declarations().next().is_some() {
            let source = Arc::new(Declared::new(settings, queues));
            let naming = Naming::of_declared(&reserved);
            let mut mount = Mount::new(source, naming, TimeLimits::of_declared(settings));
            mount.is_declared = true;
            mounts.push(mount);
        }
        for (name, running) in upstreams {
            let Some(upstream) = settings.upstreams.get(&name) else {
                continue;
            };
            let naming = Naming::of_upstream(&name, upstream, &reserved);
            let time_limits = TimeLimits::of_upstream(&name, upstream);
            let mut mount = Mount::new(running.source(&name), naming, time_limits);
            mount.upstream = Some(running);
            mount.runs_here = matches!(upstream.launch, Some(Launch::Command { .. }));
            mount.lists_differ_by_caller = upstream.lists_differ_by_caller();
            mounts.push(mount);
        }
        let parts_made = Arc::<AtomicU64>::default();
        for mount in &mut mounts {
            mount.parts_made = parts_made.clone();
        }
        Self {
            mounts: mounts.into_iter().map(Arc::new).collect(),
            parts_made,
        }
    }

    /// A number that changes whenever a new list is taken from any source.
    pub fn generation(&self) -> u64 {
        self.parts_made.load(SeqCst)
    }

    /// What each source has listed so far.
    pub fn lists(&self) -> Vec<Lists<'_>> {
        self.mounts.iter().map(|mount| Lists::of(mount)).collect()
    }
}

/// A source, with the settings by which it is offered.
pub struct Mount {
    pub source: Arc<dyn Source>,
    pub naming: Naming,
    pub time_limits: TimeLimits,
    /// For the operator's view of the source, if it is an upstream.
    pub upstream: Option<Upstream>,
    /// Whether its tools may see this machine's files, as a child does and a remote server does not.
    pub runs_here: bool,
    is_declared: bool,
    lists_differ_by_caller: bool,
    /// A part for each listing that the source still keeps.
    parts: Mutex<Vec<(Weak<Listing>, Arc<Part>)>>,
    making: Mutex<()>,
    /// It counts for the whole catalog.
    parts_made: Arc<AtomicU64>,
}

impl Mount {
    fn new(source: Arc<dyn Source>, naming: Naming, time_limits: TimeLimits) -> Self {
        Self {
            source,
            naming,
            time_limits,
            upstream: None,
            runs_here: true,
            is_declared: false,
            lists_differ_by_caller: false,
            parts: Mutex::default(),
            making: Mutex::default(),
            parts_made: Arc::default(),
        }
    }

    /// The name by which grants know the source.
    pub fn name(&self) -> &str {
        &self.naming.source
    }

    /// Its name, if it is an upstream.
    pub fn upstream_name(&self) -> Option<&str> {
        self.upstream.as_ref().map(|_| self.name())
    }

    /// Whether its calls go to another process or server.
    pub fn is_outside(&self) -> bool {
        self.upstream.is_some() || self.is_declared
    }

    /// What the audit and traces call the source.
    pub fn origin(&self) -> &str {
        match self.upstream {
            Some(_) => self.name(),
            None if self.is_declared => "declared",
            None => env!("CARGO_PKG_NAME"),
        }
    }

    /// The source, or for one of our own its tool of this name, as a recipient of credentials.
    pub fn as_recipient(&self, own_name: &str) -> Recipient {
        match self.upstream {
            Some(_) => Recipient::Upstream(self.naming.source.clone()),
            None => Recipient::Tool(own_name.into()),
        }
    }

    /// The same upstream as its own view has it.
    pub fn direct(&self) -> Self {
        Self {
            upstream: self.upstream.clone(),
            runs_here: self.runs_here,
            ..Self::new(
                self.source.clone(),
                Naming::direct(self.name()),
                self.time_limits.clone(),
            )
        }
    }

    /// What the source is known to offer this caller's client, or any.
    pub fn current(&self, context: Option<&RequestContext>) -> Arc<Part> {
        self.part_for(&self.source.listed(context))
    }

    /// What the source offers, after a bounded wait for lists that are about to arrive.
    pub async fn settled(&self, context: Option<&RequestContext>) -> Arc<Part> {
        self.part_for(&self.source.list(context).await)
    }

    fn parts_in_use(&self) -> Vec<Arc<Part>> {
        let parts = self.parts.lock();
        let kept = parts
            .iter()
            .filter(|(listing, _)| listing.strong_count() > 0);
        kept.map(|(_, part)| part.clone()).collect()
    }

    fn part_for(&self, listing: &Arc<Listing>) -> Arc<Part> {
        let known = self.known_part(listing);
        known.unwrap_or_else(|| cpu::in_place(|| self.make_part(listing)))
    }

    fn known_part(&self, listing: &Arc<Listing>) -> Option<Arc<Part>> {
        let parts = self.parts.lock();
        let found = parts
            .iter()
            .find(|(known, _)| known.as_ptr() == Arc::as_ptr(listing));
        found.map(|(_, part)| part.clone())
    }

    /// Those who need the same part meanwhile wait for it.
    fn make_part(&self, listing: &Arc<Listing>) -> Arc<Part> {
        let _alone = self.making.lock();
        if let Some(made) = self.known_part(listing) {
            return made;
        }
        let is_unused = |(known, _): &mut (Weak<Listing>, _)| known.strong_count() == 0;
        let unused: Vec<_> = self.parts.lock().extract_if(.., is_unused).collect();
        drop(unused);
        let part = Arc::new(Part::new(listing, &self.naming));
        self.parts
            .lock()
            .push((Arc::downgrade(listing), part.clone()));
        self.parts_made.fetch_add(1, SeqCst);
        part
    }
}
