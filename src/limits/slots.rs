//! A count of something held at once, which refuses rather than queues.
//!
//! A caller who is alone may take the whole limit. Above it lies a reserve of a quarter more, of
//! which a caller may hold a quarter of what the others have left. So however much some hold, there
//! is room for one who holds little.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Holder;

/// The limit comes with each request for more, so a reload can change it.
#[derive(Clone, Debug, Default)]
pub struct Slots(Arc<Mutex<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    total: usize,
    by_holder: BTreeMap<Holder, usize>,
}

/// Gives its slots back when dropped.
#[derive(Debug)]
pub struct Held {
    slots: Slots,
    holder: Holder,
    count: usize,
}

impl Slots {
    /// How many are held.
    pub fn used(&self) -> usize {
        self.0.lock().total
    }

    /// A share that holds nothing yet, and can grow.
    pub fn none(&self, holder: &Holder) -> Held {
        Held {
            slots: self.clone(),
            holder: holder.clone(),
            count: 0,
        }
    }

    /// Takes one slot, if there is room for this holder.
    pub fn take(&self, holder: &Holder, limit: usize) -> Option<Held> {
        let mut held = self.none(holder);
        held.grow_to(1, limit).then_some(held)
    }
}

impl Held {
    /// Raises the share to `count`, and returns whether there was room for that.
    #[must_use]
    pub fn grow_to(&mut self, count: usize, limit: usize) -> bool {
        let more = count.saturating_sub(self.count);
        if more == 0 {
            return true;
        }
        let mut counts = self.slots.0.lock();
        if counts.total.saturating_add(more) > limit {
            let own = counts.by_holder.get(&self.holder).copied().unwrap_or(0);
            if own.saturating_add(more) > share_of_reserve(limit, counts.total - own) {
                return false;
            }
        }
        counts.total += more;
        *counts.by_holder.entry(self.holder.clone()).or_default() += more;
        self.count += more;
        true
    }
}

/// The most that one caller may hold once the limit is reached.
fn share_of_reserve(limit: usize, held_by_others: usize) -> usize {
    let ceiling = limit.saturating_add(limit.div_ceil(4));
    ceiling.saturating_sub(held_by_others).div_ceil(4)
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut counts = self.slots.0.lock();
        counts.total -= self.count;
        if let Some(own) = counts.by_holder.get_mut(&self.holder) {
            *own -= self.count;
            if *own == 0 {
                counts.by_holder.remove(&self.holder);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn take_all(slots: &Slots, holder: &str, limit: usize) -> Vec<Held> {
        std::iter::from_fn(|| slots.take(&holder.into(), limit)).collect()
    }

    #[test]
    fn each_further_greedy_caller_gets_less_of_the_reserve() {
        let slots = Slots::default();
        let held = ["a", "b", "c", "d"].map(|holder| take_all(&slots, holder, 1024));
        assert_eq!(held.each_ref().map(Vec::len), [1024, 64, 48, 36]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn one_caller_gets_the_limit_another_gets_in_and_all_stay_bounded(limit in 0..300_usize) {
            let slots = Slots::default();
            let held: Vec<_> = (0..40).map(|n| take_all(&slots, &n.to_string(), limit)).collect();
            prop_assert_eq!(held[0].len(), limit);
            prop_assert_eq!(held[1].is_empty(), limit == 0);
            prop_assert_eq!(slots.used(), limit + limit.div_ceil(4));
            drop(held);
            prop_assert!(slots.used() == 0 && slots.0.lock().by_holder.is_empty());
        }
    }
}
