//! Rate limits in this process.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, DefaultClock};
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::state::keyed::ShrinkableKeyedStateStore;
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;

use super::{Bucket, Exceeded};

const SWEEP_EVERY: u32 = 8192;
const MAX_KEYS: usize = 100_000;
const OVERFLOW_BUCKETS: u64 = 4096;

/// A limiter for each quota, so one outlives a reload that leaves its quota alone.
#[derive(Default)]
pub struct Limiters(Mutex<State>);

#[derive(Default)]
struct State {
    by_kind: HashMap<Kind, RateLimiter<String, BoundedStore, DefaultClock>>,
    checks: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Kind {
    per_minute: NonZeroU32,
    burst: NonZeroU32,
    /// Anyone can bring new addresses, so they never share a table with callers who have a token.
    is_address: bool,
}

impl Limiters {
    /// Spends `cost` from the caller's bucket, or spends nothing and says how long to wait.
    pub fn check(
        &self,
        caller: &str,
        bucket: Bucket<'_>,
        cost: NonZeroU32,
    ) -> Result<(), Exceeded> {
        let mut state = self.0.lock();
        state.checks = (state.checks + 1) % SWEEP_EVERY;
        if state.checks == 0 {
            state.by_kind.retain(|_, limiter| {
                limiter.retain_recent();
                !limiter.is_empty()
            });
        }
        let kind = Kind {
            per_minute: bucket.per_minute,
            burst: bucket.burst,
            is_address: caller.starts_with("ip:"),
        };
        let limiter = state.by_kind.entry(kind).or_insert_with(|| {
            let quota = Quota::per_minute(bucket.per_minute).allow_burst(bucket.burst);
            RateLimiter::new(quota, BoundedStore::default(), DefaultClock::default())
        });
        match limiter.check_key_n(&[bucket.name, caller].join(" "), cost) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(until)) => Err(Exceeded {
                wait: until.wait_time_from(limiter.clock().now()),
            }),
            Err(_more_than_the_burst) => Err(Exceeded {
                wait: Duration::from_secs(60),
            }),
        }
    }
}

/// Keeps the counts in bounded memory, and never evicts one that still limits its caller. While it
/// is full, new callers share a fixed number of buckets.
#[derive(Default)]
struct BoundedStore(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    own: HashMap<String, Nanos>,
    overflow: HashMap<u64, Nanos>,
}

impl StateStore for BoundedStore {
    type Key = String;

    fn measure_and_replace<T, F, E>(&self, key: &String, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut counts = self.0.lock();
        if let Some(count) = counts.own.get_mut(key) {
            let (decision, updated) = decide(Some(*count))?;
            *count = updated;
            return Ok(decision);
        }
        // A caller that gets a place of its own brings along what it spent in the shared bucket.
        let shared = counts.own.hasher().hash_one(key) % OVERFLOW_BUCKETS;
        let (decision, updated) = decide(counts.overflow.get(&shared).copied())?;
        if counts.own.len() < MAX_KEYS {
            counts.own.insert(key.clone(), updated);
        } else {
            counts.overflow.insert(shared, updated);
        }
        Ok(decision)
    }
}

impl ShrinkableKeyedStateStore<String> for BoundedStore {
    fn retain_recent(&self, drop_below: Nanos) {
        let mut counts = self.0.lock();
        counts.own.retain(|_, count| *count > drop_below);
        counts.overflow.retain(|_, count| *count > drop_below);
    }

    fn len(&self) -> usize {
        let counts = self.0.lock();
        counts.own.len() + counts.overflow.len()
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_addresses_resets_no_count_and_takes_bounded_room() {
        let limiters = Limiters::default();
        let bucket = Bucket::new("", 1, 1).unwrap();
        let is_allowed = |caller: &str| limiters.check(caller, bucket, NonZeroU32::MIN).is_ok();
        assert!(is_allowed("key:spent") && is_allowed("ip:spent"));
        for number in 0..MAX_KEYS + 3 * SWEEP_EVERY as usize {
            is_allowed(&format!("ip:{number}"));
        }
        assert!(!is_allowed("key:spent") && !is_allowed("ip:spent"));
        assert!(is_allowed("key:new"));
        let most = MAX_KEYS + OVERFLOW_BUCKETS as usize;
        assert!(
            limiters
                .0
                .lock()
                .by_kind
                .values()
                .all(|limiter| limiter.len() <= most)
        );
    }
}
