//! A count of something held at once, which refuses rather than queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The limit comes with each request for more, so a reload can change it.
#[derive(Clone, Debug, Default)]
pub struct Slots(Arc<AtomicUsize>);

/// Gives its slots back when dropped.
#[derive(Debug)]
pub struct Held {
    slots: Slots,
    count: usize,
}

impl Slots {
    /// How many are held.
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// A share that holds nothing yet, and can grow.
    pub fn none(&self) -> Held {
        Held {
            slots: self.clone(),
            count: 0,
        }
    }

    /// Takes `count`, unless that would pass `limit`.
    pub fn take(&self, count: usize, limit: usize) -> Option<Held> {
        let mut held = self.none();
        held.grow_to(count, limit).then_some(held)
    }
}

impl Held {
    #[must_use]
    pub fn grow_to(&mut self, count: usize, limit: usize) -> bool {
        let more = count.saturating_sub(self.count);
        let fits = |used: usize| used.checked_add(more).filter(|&total| total <= limit);
        let grown = self.slots.0.fetch_update(Relaxed, Relaxed, fits).is_ok();
        if grown {
            self.count += more;
        }
        grown
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.slots.0.fetch_sub(self.count, Relaxed);
    }
}
