//! A map with a limit in bytes. When it is full, whoever holds the most loses their oldest entry,
//! so that one caller's flood pushes out nothing of a caller who holds little.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::Holder;

/// Each entry is charged, with its size in bytes, to one holder.
pub struct FairMap<K, V> {
    max_bytes: usize,
    bytes: usize,
    insertions: u64,
    entries: HashMap<K, Entry<V>>,
    shares: HashMap<Holder, Share<K>>,
}

struct Entry<V> {
    value: V,
    holder: Holder,
    bytes: usize,
    insertion: u64,
}

struct Share<K> {
    bytes: usize,
    keys_by_insertion: BTreeMap<u64, K>,
}

impl<K: Clone + Eq + Hash, V> FairMap<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            bytes: 0,
            insertions: 0,
            entries: HashMap::new(),
            shares: HashMap::new(),
        }
    }

    /// Adds or replaces an entry. It always goes in, even if it alone passes the limit.
    pub fn insert(&mut self, holder: &Holder, key: K, value: V, bytes: usize) {
        self.remove(&key);
        self.make_room(holder, bytes);
        self.bytes += bytes;
        self.insertions += 1;
        let share = self.shares.entry(holder.clone()).or_insert_with(|| Share {
            bytes: 0,
            keys_by_insertion: BTreeMap::new(),
        });
        share.bytes += bytes;
        share.keys_by_insertion.insert(self.insertions, key.clone());
        let entry = Entry {
            value,
            holder: holder.clone(),
            bytes,
            insertion: self.insertions,
        };
        self.entries.insert(key, entry);
    }

    fn make_room(&mut self, newcomer: &Holder, bytes: usize) {
        let would_hold = |(holder, share): &(&Holder, &Share<K>)| {
            share.bytes + if *holder == newcomer { bytes } else { 0 }
        };
        while self.bytes + bytes > self.max_bytes
            && let Some((_, largest)) = self.shares.iter().max_by_key(would_hold)
            && let Some(oldest) = largest.keys_by_insertion.values().next().cloned()
        {
            self.remove(&oldest);
        }
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.remove(key)?;
        self.bytes -= entry.bytes;
        let share = self.shares.get_mut(&entry.holder)?;
        share.bytes -= entry.bytes;
        share.keys_by_insertion.remove(&entry.insertion);
        if share.keys_by_insertion.is_empty() {
            self.shares.remove(&entry.holder);
        }
        Some(entry.value)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries.get(key)?.value)
    }

    /// Every value, in no order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values().map(|entry| &entry.value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn it_stays_within_its_limit_and_a_flood_spares_a_modest_holder(
            flood in prop::collection::vec((0..3_u8, 1..60_u8, 1..100_usize), 0..200),
        ) {
            let mut map = FairMap::new(1000);
            map.insert(&"modest".into(), 0, 50, 50);
            for (holder, key, bytes) in flood {
                map.insert(&holder.to_string().into(), key, bytes, bytes);
                prop_assert_eq!(map.get(&key), Some(&bytes));
                prop_assert!(map.values().sum::<usize>() == map.bytes && map.bytes <= 1000);
            }
            prop_assert_eq!(map.remove(&0), Some(50));
            (1..60).for_each(|key| _ = map.remove(&key));
            prop_assert!(map.bytes == 0 && map.shares.is_empty());
        }
    }
}
