//! How often a caller may ask, and how much may be held at once.

mod allocator;
mod backoff;
pub mod cpu;
mod deadline;
mod fair_map;
mod memory;
mod results;
mod shared;
mod slots;
pub mod task;
mod turns;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

pub use allocator::give_memory_back;
use arc_swap::ArcSwapOption;
pub use backoff::Backoff;
pub use deadline::{Deadline, Expiry, Pause};
pub use fair_map::FairMap;
pub use results::{Allowance, Reservation, ResultMemory, SMALL_RESULT};
pub use slots::{Held, Slots};
pub use turns::{Capacity, Turn, Turns};

/// The name of a caller, or of whatever else holds a share of a limit.
pub type Holder = Arc<str>;

/// One rate limit, which each caller has to itself.
#[derive(Clone, Copy, Debug)]
pub struct Bucket<'a> {
    /// A tool's name, or empty for requests.
    pub name: &'a str,
    pub per_minute: NonZeroU32,
    pub burst: NonZeroU32,
}

impl<'a> Bucket<'a> {
    /// `None` when a rate of 0 turns the limit off.
    pub fn new(name: &'a str, per_minute: u32, burst: u32) -> Option<Self> {
        Some(Self {
            name,
            per_minute: NonZeroU32::new(per_minute)?,
            burst: NonZeroU32::new(burst.min(per_minute))?,
        })
    }
}

/// A bucket is empty, and has enough again after this time.
#[derive(Debug, PartialEq)]
pub struct Exceeded {
    pub wait: Duration,
}

impl Exceeded {
    /// The wait as `Retry-After` gives it.
    pub fn wait_secs(&self) -> u64 {
        (self.wait.as_secs_f64().ceil() as u64).max(1)
    }
}

/// Every caller's rate limits.
#[derive(Default)]
pub struct Limits {
    memory: memory::Limiters,
    shared: ArcSwapOption<shared::Shared>,
}

impl Limits {
    /// Counts in this Redis from now on, or with `None` in memory.
    pub fn share_through(&self, redis_url: Option<&str>) {
        if self
            .shared
            .load()
            .as_ref()
            .map(|shared| shared.url.as_str())
            != redis_url
        {
            self.shared
                .store(redis_url.map(|url| Arc::new(shared::Shared::new(url))));
        }
    }

    /// Spends `cost` from the caller's bucket, or spends nothing and says how long to wait.
    pub async fn check(
        &self,
        caller: &str,
        bucket: Bucket<'_>,
        cost: NonZeroU32,
    ) -> Result<(), Exceeded> {
        if let Some(shared) = self.shared.load_full()
            && let Some(answer) = Box::pin(shared.check(caller, bucket, cost)).await
        {
            return answer;
        }
        self.memory.check(caller, bucket, cost)
    }
}
