//! Mounts every source that a policy names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::definitions::Baseline;
use super::mount::{Mount, SourceTraits};
use super::time_limit::TimeLimits;
use crate::catalog::{Lists, Naming};
use crate::policy::{Policy, View};
use crate::settings::{self, Launch, Sharing};
use crate::sources::{BuiltIn, Declared, Files, Queues, Scripts, Source, Upstream};
use crate::tools::Registry;

/// The sources in force.
#[derive(Default)]
pub struct Mounts {
    /// Our own sources, the declared tools, the upstreams by name, and then the saved scripts. Of
    /// two that offer one name, the earlier has it.
    pub all: Vec<Arc<Mount>>,
    /// Each upstream's mount for its own view, in which prompts' names and URIs have no prefix.
    direct: BTreeMap<String, Arc<Mount>>,
    parts_made: Arc<AtomicU64>,
}

impl Mounts {
    pub(super) fn new(
        policy: &Policy,
        registry: Registry,
        upstreams: BTreeMap<String, Upstream>,
        queues: &Queues,
        baseline_of: impl Fn(&str) -> Option<Arc<Baseline>>,
    ) -> Self {
        let mut mounts = Self::default();
        let settings = &policy.settings;
        let files = Files::new(registry.services.roots.clone());
        mounts.add_our_own(Arc::new(BuiltIn::new(registry)), policy);
        let is_enabled = |tool: &&str| !settings.tools.disabled.restricts((*tool).into());
        if crate::files::TOOLS.iter().any(is_enabled) {
            mounts.add_our_own(Arc::new(files), policy);
        }
        if settings.declarations().next().is_some() {
            mounts.add_declared(policy, queues);
        }
        for (name, running) in upstreams {
            if let Some(upstream) = policy.upstreams.get(&name)
                && let Some(naming) = policy.namings.running.get(&name)
            {
                let baseline = upstream.spec.review.then(|| baseline_of(&name)).flatten();
                mounts.add_upstream(name, &running, upstream, naming, baseline);
            }
        }
        if !policy.scripts.is_empty() {
            mounts.add_scripts(policy);
        }
        mounts
    }

    fn add_our_own(&mut self, source: Arc<dyn Source>, policy: &Policy) {
        let naming = policy.namings.our_own.clone();
        let limits = TimeLimits::of_our_own(&policy.settings);
        let traits = SourceTraits {
            origin: env!("CARGO_PKG_NAME").into(),
            ..SourceTraits::default()
        };
        let mount = Mount::new(source, naming, limits, traits, &self.parts_made);
        self.all.push(Arc::new(mount));
    }

    fn add_declared(&mut self, policy: &Policy, queues: &Queues) {
        let source = Arc::new(Declared::new(&policy.settings, queues));
        let naming = policy.namings.declared.clone();
        let limits = TimeLimits::of_declared(&policy.settings);
        let traits = SourceTraits {
            origin: "declared".into(),
            is_external: true,
            ..SourceTraits::default()
        };
        let mount = Mount::new(source, naming, limits, traits, &self.parts_made);
        self.all.push(Arc::new(mount));
    }

    fn add_scripts(&mut self, policy: &Policy) {
        let source = Arc::new(Scripts::new(policy.scripts.clone()));
        let naming = policy.namings.declared.clone();
        let traits = SourceTraits {
            origin: "script".into(),
            ..SourceTraits::default()
        };
        let limits = TimeLimits::of_scripts();
        let mount = Mount::new(source, naming, limits, traits, &self.parts_made);
        self.all.push(Arc::new(mount));
    }

    fn add_upstream(
        &mut self,
        name: String,
        running: &Upstream,
        upstream: &settings::Upstream,
        naming: &Arc<Naming>,
        baseline: Option<Arc<Baseline>>,
    ) {
        // A session for each client, or one that takes roots, cannot open before our own greeting.
        let can_open_early = upstream.spec.sessions == Sharing::Caller && !upstream.spec.roots;
        let traits = SourceTraits {
            origin: name.clone(),
            is_external: true,
            is_remote: !matches!(upstream.launch, Some(Launch::Command { .. })),
            may_gain_features: true,
            lists_differ_by_caller: upstream.lists_differ_by_caller(),
            greets_each_caller: upstream.differs_by_caller() && can_open_early,
        };
        let source = running.source(&name);
        let mount = |naming: Arc<Naming>| {
            let limits = TimeLimits::of_upstream(&name, &upstream.spec);
            let mut mount = Mount::new(
                source.clone(),
                naming,
                limits,
                traits.clone(),
                &self.parts_made,
            );
            mount.upstream = Some(running.clone());
            mount.baseline.clone_from(&baseline);
            Arc::new(mount)
        };
        let direct = mount(Arc::new(Naming::direct(&name)));
        self.all.push(mount(naming.clone()));
        self.direct.insert(name, direct);
    }

    /// Takes over the indexed lists that a reload has not changed.
    pub(super) fn inherit_parts(&self, old: &Self) {
        for mount in self.all.iter().chain(self.direct.values()) {
            for earlier in old.all.iter().chain(old.direct.values()) {
                mount.inherit_parts(earlier);
            }
        }
    }

    /// Returns the sources of a view's prompts, resources and tasks. Tools always come from `all`,
    /// so that grants and rules know them by the same names in every view.
    pub fn of_view(&self, view: &View) -> &[Arc<Mount>] {
        let Some(upstream) = &view.upstream else {
            return &self.all;
        };
        let direct = self.direct.get(&*upstream.source);
        direct.map(std::slice::from_ref).unwrap_or_default()
    }

    /// Returns a number that changes whenever any source's list is indexed.
    pub(super) fn generation(&self) -> u64 {
        self.parts_made.load(SeqCst)
    }

    /// Returns what each source has listed so far.
    pub(super) fn lists(&self) -> Vec<Lists<'_>> {
        self.all.iter().map(|mount| mount.lists()).collect()
    }
}
