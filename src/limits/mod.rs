//! How often a caller may ask, and how much may be held at once.

mod allocator;
mod backoff;
mod bucket;
mod clock;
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

pub use allocator::give_memory_back;
use arc_swap::ArcSwapOption;
pub use backoff::Backoff;
pub use bucket::{Bucket, Exceeded};
pub use clock::Clock;
pub use deadline::{Deadline, Expiry, Pause};
pub use fair_map::FairMap;
pub use results::{Allowance, Reservation, ResultMemory, SMALL_RESULT};
pub use slots::{SlotGuard, Slots};
pub use turns::{Capacity, Turn, Turns};

/// The name of a caller, or of whatever else holds a share of a limit.
pub type Holder = Arc<str>;

/// Every caller's rate limits.
#[derive(Default)]
pub struct Limits {
    memory: memory::Limiters,
    shared: ArcSwapOption<shared::RedisLimiter>,
}

impl Limits {
    /// Counts in this Redis from now on, or with `None` in memory.
    pub fn share_through(&self, redis_url: Option<&str>) {
        let current = self.shared.load();
        if current.as_ref().map(|shared| shared.url.as_str()) != redis_url {
            let shared = redis_url.map(|url| Arc::new(shared::RedisLimiter::new(url)));
            self.shared.store(shared);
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
