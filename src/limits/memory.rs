//! Rate limits in this process.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use super::{Bucket, Exceeded};

const SWEEP_EVERY: u32 = 8192;
const MAX_KEYS: usize = 100_000;

/// A limiter for each quota, so one outlives a reload that leaves its quota alone.
#[derive(Default)]
pub struct Limiters(Mutex<State>);

#[derive(Default)]
struct State {
    by_quota: HashMap<(NonZeroU32, NonZeroU32), DefaultKeyedRateLimiter<String>>,
    checks: u32,
}

impl Limiters {
    pub fn check(&self, caller: &str, bucket: Bucket<'_>, cost: NonZeroU32) -> Result<(), Exceeded> {
        let mut state = self.0.lock();
        state.checks = (state.checks + 1) % SWEEP_EVERY;
        if state.checks == 0 {
            // Someone with more addresses than we keep already has that many budgets, so forgetting loses nothing.
            state.by_quota.retain(|_, limiter| {
                limiter.retain_recent();
                (1..=MAX_KEYS).contains(&limiter.len())
            });
        }
        let quota = || RateLimiter::keyed(Quota::per_minute(bucket.per_minute).allow_burst(bucket.burst));
        let limiter = state.by_quota.entry((bucket.per_minute, bucket.burst)).or_insert_with(quota);
        match limiter.check_key_n(&[bucket.name, caller].join(" "), cost) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(until)) => Err(Exceeded { wait: until.wait_time_from(limiter.clock().now()) }),
            Err(_more_than_the_burst) => Err(Exceeded { wait: Duration::from_secs(60) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_keys_is_bounded() {
        let (limiters, bucket) = (Limiters::default(), Bucket::new("", 1, 1).unwrap());
        for caller in 0..MAX_KEYS + 2 * SWEEP_EVERY as usize {
            limiters.check(&caller.to_string(), bucket, NonZeroU32::MIN).unwrap();
        }
        assert!(limiters.0.lock().by_quota.values().all(|limiter| limiter.len() <= MAX_KEYS));
    }
}
