//! Finds the records that are new or have changed. Replicas commit side by side, so a change may
//! appear after one that has a higher number.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::store::{self, Store, StoreError};

/// A change is committed at most this long after one with a higher number.
const SETTLE_TIME: Duration = store::TIMEOUT.saturating_add(Duration::from_secs(2));
/// Under a flood, changes count as settled sooner.
const MAX_UNSETTLED: usize = 20_000;

pub struct SeenChanges {
    /// Every change up to this number has been seen.
    settled: i64,
    /// Those above it, each with the time when it was first seen.
    unsettled: BTreeMap<i64, Instant>,
}

impl SeenChanges {
    /// Treats every change that is committed now as seen.
    pub async fn so_far(store: &Store) -> Result<Self, StoreError> {
        let latest = store.latest_audit_change().await?;
        let mut seen = Self {
            settled: latest - MAX_UNSETTLED as i64,
            unsettled: BTreeMap::new(),
        };
        let committed = seen.find_new(store).await?;
        seen.add(&committed);
        Ok(seen)
    }

    pub fn has(&self, number: i64) -> bool {
        number <= self.settled || self.unsettled.contains_key(&number)
    }

    /// The numbers of some changes that have not been seen, from the lowest.
    pub async fn find_new(&mut self, store: &Store) -> Result<Vec<i64>, StoreError> {
        let asked_at = Instant::now();
        let mut numbers = store.audit_changes(self.settled, 2 * MAX_UNSETTLED).await?;
        numbers.retain(|number| !self.has(*number));
        self.settle(asked_at, numbers.first().copied().unwrap_or(i64::MAX));
        Ok(numbers)
    }

    pub fn add(&mut self, numbers: &[i64]) {
        let now = Instant::now();
        let timed = numbers.iter().map(|number| (*number, now));
        self.unsettled.extend(timed);
    }

    /// At `asked_at`, the store had no unseen change below `first_unseen`.
    fn settle(&mut self, asked_at: Instant, first_unseen: i64) {
        while let Some((&number, &seen_at)) = self.unsettled.first_key_value()
            && number < first_unseen
            && (asked_at > seen_at + SETTLE_TIME || self.unsettled.len() > MAX_UNSETTLED)
        {
            self.unsettled.pop_first();
            self.settled = number;
        }
    }
}
