//! Counts what is held at once, and refuses more when it is full. It never queues.
//!
//! A caller who is alone may take the whole limit. Above it lies a reserve of a quarter more, of
//! which a caller may hold a quarter of what the others have left. So however much some hold, there
//! is room for one who holds little.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Holder;

/// Once holders have taken this many times the limit without room, nobody has room.
const MAX_EXCESS_FACTOR: usize = 4;

/// A counter of slots. The limit is passed with each request, so a reload can change it.
#[derive(Clone, Debug, Default)]
pub struct Slots(Arc<Mutex<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    total: usize,
    by_holder: BTreeMap<Holder, usize>,
    /// The slots that `take_anyway` took past the limit. They block only their own holder.
    excess: Option<Slots>,
}

/// Gives its slots back when dropped.
#[derive(Debug)]
pub struct SlotGuard {
    slots: Slots,
    holder: Holder,
    count: usize,
}

impl Slots {
    pub fn used(&self) -> usize {
        self.0.lock().total
    }

    /// A share that holds nothing yet, and can grow.
    pub fn empty_share(&self, holder: &Holder) -> SlotGuard {
        SlotGuard {
            slots: self.clone(),
            holder: holder.clone(),
            count: 0,
        }
    }

    /// Takes one slot, if there is room for this holder.
    pub fn take(&self, holder: &Holder, limit: usize) -> Option<SlotGuard> {
        self.take_many(holder, 1, limit)
    }

    /// Takes several slots, such as one for each byte, if there is room for this holder.
    pub fn take_many(&self, holder: &Holder, count: usize, limit: usize) -> Option<SlotGuard> {
        let mut held = self.empty_share(holder);
        held.grow_to(count, limit).then_some(held)
    }

    pub fn has_room_for(&self, holder: &Holder, limit: usize) -> bool {
        self.0.lock().has_room(holder, 1, limit)
    }

    /// Counts what a holder has already been allowed, even if that passes the limit.
    pub fn take_anyway(&self, holder: &Holder, count: usize, limit: usize) -> SlotGuard {
        self.take_many(holder, count, limit).unwrap_or_else(|| {
            let excess = self.0.lock().excess.get_or_insert_default().clone();
            excess.0.lock().add(holder, count);
            SlotGuard {
                slots: excess,
                holder: holder.clone(),
                count,
            }
        })
    }
}

impl Counts {
    fn has_room(&self, holder: &Holder, more: usize, limit: usize) -> bool {
        if let Some(excess) = &self.excess {
            let excess = excess.0.lock();
            if excess.by_holder.contains_key(holder) || excess.total / MAX_EXCESS_FACTOR > limit {
                return false;
            }
        }
        if self.total.saturating_add(more) <= limit {
            return true;
        }
        let own = self.by_holder.get(holder).copied().unwrap_or(0);
        own.saturating_add(more) <= share_of_reserve(limit, self.total - own)
    }

    fn add(&mut self, holder: &Holder, more: usize) {
        self.total += more;
        *self.by_holder.entry(holder.clone()).or_default() += more;
    }
}

impl SlotGuard {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Raises the share to `count`, and returns whether there was room for that.
    #[must_use]
    pub fn grow_to(&mut self, count: usize, limit: usize) -> bool {
        let more = count.saturating_sub(self.count);
        if more == 0 {
            return true;
        }
        let mut counts = self.slots.0.lock();
        if !counts.has_room(&self.holder, more, limit) {
            return false;
        }
        counts.add(&self.holder, more);
        self.count += more;
        true
    }

    /// Lowers the share to `count`, if it is more than that.
    pub fn shrink_to(&mut self, count: usize) {
        let fewer = self.count.saturating_sub(count);
        self.count -= fewer;
        let mut counts = self.slots.0.lock();
        counts.total -= fewer;
        if let Some(own) = counts.by_holder.get_mut(&self.holder) {
            *own -= fewer;
            if *own == 0 {
                counts.by_holder.remove(&self.holder);
            }
        }
    }
}

/// The most that one caller may hold once the limit is reached.
fn share_of_reserve(limit: usize, held_by_others: usize) -> usize {
    let ceiling = limit.saturating_add(limit.div_ceil(4));
    ceiling.saturating_sub(held_by_others).div_ceil(4)
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn take_all(slots: &Slots, holder: &str, limit: usize) -> Vec<SlotGuard> {
        std::iter::from_fn(|| slots.take(&holder.into(), limit)).collect()
    }

    #[test]
    fn each_further_greedy_caller_gets_less_of_the_reserve() {
        let slots = Slots::default();
        let held = ["a", "b", "c", "d"].map(|holder| take_all(&slots, holder, 1024));
        assert_eq!(held.each_ref().map(Vec::len), [1024, 64, 48, 36]);
    }

    #[test]
    fn what_a_caller_takes_without_room_shuts_out_that_caller_alone() {
        let slots = Slots::default();
        let greedy = "greedy".into();
        let held: Vec<_> = (0..30)
            .map(|_| slots.take_anyway(&greedy, 10, 100))
            .collect();
        assert!(!slots.has_room_for(&greedy, 100) && slots.has_room_for(&"modest".into(), 100));
        let more = slots.take_anyway(&"other".into(), 300, 100);
        assert!(!slots.has_room_for(&"modest".into(), 100));
        drop((held, more));
        assert!(slots.has_room_for(&greedy, 100));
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
