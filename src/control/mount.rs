//! Joins a source to its names, its time limits and its indexed lists.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::definitions::Baseline;
use super::time_limit::TimeLimits;
use crate::catalog::{Accepted, Difference, Listing, Lists, Naming, Part, Served};
use crate::limits::cpu;
use crate::sources::{Phase, RequestContext, Source, Upstream};

/// A source, with the settings by which it is offered.
pub struct Mount {
    pub source: Arc<dyn Source>,
    pub naming: Arc<Naming>,
    pub time_limits: TimeLimits,
    pub traits: SourceTraits,
    pub(super) upstream: Option<Upstream>,
    /// This is set if the upstream has `review`.
    pub(super) baseline: Option<Arc<Baseline>>,
    /// The indexed form of each listing that the source still keeps.
    parts: Mutex<Vec<(Weak<Listing>, Arc<Part>)>>,
    making: Mutex<()>,
    /// Counts the parts made by all mounts of a snapshot.
    parts_made: Arc<AtomicU64>,
}

/// The facts about a source by which the gateway treats it.
#[derive(Clone, Default)]
pub struct SourceTraits {
    /// What the audit and traces call it.
    pub origin: String,
    /// Its calls go to another process or server.
    pub is_external: bool,
    /// Its tools cannot see this machine's files.
    pub is_remote: bool,
    /// It may come to offer logging, completions, subscriptions or tasks.
    pub may_gain_features: bool,
    /// Its tools are known only from each caller's own list.
    pub lists_differ_by_caller: bool,
    /// A caller's greeting must come from their own session with it.
    pub greets_each_caller: bool,
}

impl Mount {
    pub(super) fn new(
        source: Arc<dyn Source>,
        naming: Arc<Naming>,
        time_limits: TimeLimits,
        traits: SourceTraits,
        parts_made: &Arc<AtomicU64>,
    ) -> Self {
        Self {
            source,
            naming,
            time_limits,
            traits,
            upstream: None,
            baseline: None,
            parts: Mutex::default(),
            making: Mutex::default(),
            parts_made: parts_made.clone(),
        }
    }

    /// Returns the name by which grants know the source.
    pub fn name(&self) -> &str {
        &self.naming.source
    }

    /// Returns what the source has listed for this request's client, or its usual list for `None`.
    pub fn current(&self, context: Option<&RequestContext>) -> Arc<Part> {
        self.part_for(&self.source.listed(context))
    }

    /// As `current`, but first waits a bounded time for lists that are about to arrive.
    pub async fn settled(&self, context: Option<&RequestContext>) -> Arc<Part> {
        let listing = self.source.list(context).await;
        if let Some(baseline) = &self.baseline {
            Box::pin(baseline.establish(&listing)).await;
        }
        self.part_for(&listing)
    }

    fn served(&self) -> Served {
        let baseline = self.baseline.as_ref();
        baseline.map_or(Served::AsListed, |baseline| baseline.served())
    }

    /// Returns each listing that is in use and has any definitions, the usual one first.
    pub(super) fn listings(&self) -> Vec<Arc<Listing>> {
        let mut listings = vec![self.source.listed(None)];
        for listing in self.parts.lock().iter().filter_map(|(it, _)| it.upgrade()) {
            if !listings.iter().any(|known| Arc::ptr_eq(known, &listing)) {
                listings.push(listing);
            }
        }
        listings.retain(|listing| listing.has_definitions());
        listings
    }

    /// Returns how these listings of the source differ from what was accepted.
    pub(super) fn differences(&self, accepted: &Accepted, all: &[Arc<Listing>]) -> Vec<Difference> {
        let is_whole = |listing: &Arc<Listing>| !listing.problems.contains_key("tools");
        accepted.differences(
            all,
            !self.traits.lists_differ_by_caller && all.iter().all(is_whole),
        )
    }

    /// Whether both mounts have the same upstream, which a reload has not replaced.
    pub fn has_same_upstream(&self, other: &Self) -> bool {
        self.upstream.is_some() && self.upstream == other.upstream
    }

    /// Takes over the parts of an earlier mount that are still valid, with their search indexes.
    pub(super) fn inherit_parts(&self, old: &Self) {
        if self.naming != old.naming {
            return;
        }
        if self.has_same_upstream(old) {
            self.parts.lock().clone_from(&old.parts.lock());
        } else if self.upstream.is_none() {
            let listing = self.source.listed(None);
            let old_listing = old.source.listed(None);
            if let Some(part) = old
                .known_part(&old_listing)
                .filter(|_| listing == old_listing)
            {
                self.parts.lock().push((Arc::downgrade(&listing), part));
            }
        }
    }

    /// Returns what the source has listed so far.
    pub(super) fn lists(&self) -> Lists<'_> {
        // This indexes the usual list, which no request may have needed yet.
        self.current(None);
        let mut parts = self.parts_in_use();
        parts.retain(|part| part.every_tool().any(|tool| tool.connects.is_none()));
        let phase = self.upstream.as_ref().map(|it| it.health().phase);
        let has_answered = matches!(
            phase,
            None | Some(Phase::Ready | Phase::Asleep | Phase::Failing)
        );
        let is_one_for_all = !self.traits.lists_differ_by_caller;
        let is_served = self.served() != Served::Nothing;
        let have_arrived = is_served && (!parts.is_empty() || (has_answered && is_one_for_all));
        Lists {
            naming: &self.naming,
            parts,
            have_arrived,
            are_conclusive: have_arrived && is_one_for_all,
        }
    }

    fn parts_in_use(&self) -> Vec<Arc<Part>> {
        let served = self.served();
        let parts = self.parts.lock();
        let kept = parts
            .iter()
            .filter(|(listing, part)| listing.strong_count() > 0 && part.served == served);
        kept.map(|(_, part)| part.clone()).collect()
    }

    fn part_for(&self, listing: &Arc<Listing>) -> Arc<Part> {
        let known = self.known_part(listing);
        known.unwrap_or_else(|| cpu::in_place(|| self.make_part(listing)))
    }

    fn known_part(&self, listing: &Arc<Listing>) -> Option<Arc<Part>> {
        let served = self.served();
        let parts = self.parts.lock();
        let found = parts
            .iter()
            .find(|(known, part)| known.as_ptr() == Arc::as_ptr(listing) && part.served == served);
        found.map(|(_, part)| part.clone())
    }

    /// Indexes a listing. Only one thread does so at a time, so that no part is made twice.
    fn make_part(&self, listing: &Arc<Listing>) -> Arc<Part> {
        let _alone = self.making.lock();
        if let Some(made) = self.known_part(listing) {
            return made;
        }
        let served = self.served();
        let is_unused = |(known, _): &mut (Weak<Listing>, _)| {
            known.strong_count() == 0 || known.as_ptr() == Arc::as_ptr(listing)
        };
        // The unused parts are freed after the lock is released, since that can take a while.
        let unused: Vec<_> = self.parts.lock().extract_if(.., is_unused).collect();
        drop(unused);
        let part = Arc::new(Part::new(listing, &self.naming, served));
        self.parts
            .lock()
            .push((Arc::downgrade(listing), part.clone()));
        self.parts_made.fetch_add(1, SeqCst);
        part
    }
}
