//! The memory that results hold, from the first byte read until the client has taken the last.
//!
//! A result that does not fit waits, and the oldest is served first. That alone could deadlock,
//! with the budget full of half-read results, and one caller's unread results would stop
//! everyone's. So a few requests may overdraw the budget, though no two of one holder.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use smart_default::SmartDefault;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Holder;

/// A result up to this size is not counted. The limits on calls and connections bound those.
pub const SMALL_RESULT: usize = 16 << 10;
const MAX_OVERDRAFTS: usize = 4;

/// The memory budget that all results share. By default it has no limit.
#[derive(Clone, Default)]
pub struct ResultMemory(Arc<Mutex<Ledger>>);

/// One request's right to reserve memory. The members of a batch share one, since their results
/// leave together and must not wait for each other.
#[derive(Clone)]
pub struct Allowance {
    memory: ResultMemory,
    owner: Owner,
}

/// The room for one buffer, which is given back when this is dropped.
pub struct Reservation {
    memory: ResultMemory,
    number: u64,
}

#[derive(Clone)]
struct Owner {
    holder: Holder,
    request: u64,
}

#[derive(Clone)]
struct Entry {
    owner: Owner,
    bytes: usize,
}

struct Overdraft {
    owner: Owner,
    /// The reservation that is growing on this overdraft. Only one may grow at a time.
    growing: Option<u64>,
    since: Instant,
}

/// A reservation that waits to be resized to `entry`.
struct Waiter {
    entry: Entry,
    grant: oneshot::Sender<()>,
}

#[derive(SmartDefault)]
struct Ledger {
    #[default(usize::MAX)]
    limit: usize,
    total: usize,
    entries: HashMap<u64, Entry>,
    overdrafts: Vec<Overdraft>,
    /// The key is the reservation's number, so the oldest comes first.
    waiters: BTreeMap<u64, Waiter>,
}

fn next_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed)
}

impl ResultMemory {
    /// Changes the limit. What is held stays held.
    pub fn set_limit(&self, bytes: usize) {
        let mut ledger = self.0.lock();
        ledger.limit = bytes;
        ledger.serve();
    }

    pub fn used(&self) -> usize {
        self.0.lock().total
    }

    /// The allowance for a new request of this holder's.
    pub fn allowance(&self, holder: &Holder) -> Allowance {
        Allowance {
            memory: self.clone(),
            owner: Owner {
                holder: holder.clone(),
                request: next_number(),
            },
        }
    }
}

impl Allowance {
    /// An allowance with no limit, for a CLI command, which has the process to itself.
    pub fn unlimited() -> Self {
        ResultMemory::default().allowance(&"local".into())
    }

    /// The allowance for the members of a batch. A batch keeps its first results until its last
    /// has come, so the caller's single calls must not wait for it.
    pub fn for_batch(&self) -> Self {
        let holder = format!("the batches of {}", self.owner.holder);
        self.memory.allowance(&holder.into())
    }

    pub fn open(&self) -> Reservation {
        Reservation {
            memory: self.memory.clone(),
            number: next_number(),
        }
    }

    /// Room for the copy of a result that goes to the client. If the request holds room already,
    /// that is about to be freed, so this does not wait.
    pub async fn for_reply(&self, bytes: usize) -> Reservation {
        let reservation = self.open();
        if self.memory.0.lock().holds(self.owner.request) {
            let entry = self.entry(bytes);
            self.memory.0.lock().enter(reservation.number, entry);
        } else {
            reservation.resize(self, bytes).await;
        }
        reservation
    }

    /// For how long the holder has been past the budget without a break.
    pub fn overdrawn_for(&self) -> Duration {
        let ledger = self.memory.0.lock();
        let overdraft = ledger.overdraft_of(&self.owner.holder);
        overdraft.map_or(Duration::ZERO, |at| ledger.overdrafts[at].since.elapsed())
    }

    /// Whether the other request has the overdraft that this one would need.
    pub fn waits_for(&self, other: &Self) -> bool {
        let ledger = self.memory.0.lock();
        let overdraft = ledger.overdraft_of(&self.owner.holder);
        overdraft.is_some_and(|at| ledger.overdrafts[at].owner.request == other.owner.request)
    }

    /// Whether some holder waits only because every overdraft is taken.
    pub fn is_anyone_shut_out(&self) -> bool {
        let ledger = self.memory.0.lock();
        let mut waiting = ledger
            .waiters
            .values()
            .map(|waiter| &waiter.entry.owner.holder);
        waiting.any(|holder| ledger.overdraft_of(holder).is_none())
    }

    fn entry(&self, bytes: usize) -> Entry {
        let owner = self.owner.clone();
        Entry { owner, bytes }
    }
}

impl Reservation {
    /// Waits until it holds this many bytes, under this allowance.
    pub async fn resize(&self, allowance: &Allowance, bytes: usize) {
        let (grant, granted) = oneshot::channel();
        let entry = allowance.entry(bytes);
        {
            let mut ledger = self.memory.0.lock();
            ledger.waiters.insert(self.number, Waiter { entry, grant });
            ledger.serve();
        }
        let _ = granted.await;
    }

    /// Ties the room to a complete buffer, until the last slice of that is dropped.
    pub fn attach(self: Arc<Self>, buffer: Vec<u8>) -> Bytes {
        let mut ledger = self.memory.0.lock();
        if let Some(Entry { owner, .. }) = ledger.entries.get(&self.number).cloned() {
            let bytes = buffer.len();
            ledger.enter(self.number, Entry { owner, bytes });
        }
        ledger.end_growth(self.number);
        drop(ledger);
        Bytes::from_owner(CountedBuffer {
            buffer,
            _room: self,
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut ledger = self.memory.0.lock();
        ledger.waiters.remove(&self.number);
        if let Some(entry) = ledger.entries.remove(&self.number) {
            ledger.total -= entry.bytes;
        }
        ledger.end_growth(self.number);
    }
}

struct CountedBuffer {
    buffer: Vec<u8>,
    _room: Arc<Reservation>,
}

impl AsRef<[u8]> for CountedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Ledger {
    fn holds(&self, request: u64) -> bool {
        let mut entries = self.entries.values();
        entries.any(|entry| entry.owner.request == request)
    }

    fn overdraft_of(&self, holder: &Holder) -> Option<usize> {
        let mut overdrafts = self.overdrafts.iter();
        overdrafts.position(|overdraft| overdraft.owner.holder == *holder)
    }

    fn enter(&mut self, number: u64, entry: Entry) {
        self.total += entry.bytes;
        if let Some(before) = self.entries.insert(number, entry) {
            self.total -= before.bytes;
        }
    }

    fn end_growth(&mut self, number: u64) {
        for overdraft in &mut self.overdrafts {
            overdraft.growing.take_if(|growing| *growing == number);
        }
        self.serve();
    }

    fn serve(&mut self) {
        // A grant may end an overdraft, which an older waiter can then have.
        while self.serve_once() {}
    }

    fn serve_once(&mut self) -> bool {
        let mut overdrafts = std::mem::take(&mut self.overdrafts);
        overdrafts
            .retain(|overdraft| self.total > self.limit && self.holds(overdraft.owner.request));
        self.overdrafts = overdrafts;

        let mut has_granted = false;
        for (number, waiter) in std::mem::take(&mut self.waiters) {
            if self.fits(number, &waiter.entry) || self.overdraw(number, &waiter.entry) {
                self.enter(number, waiter.entry);
                let _ = waiter.grant.send(());
                has_granted = true;
            } else {
                self.waiters.insert(number, waiter);
            }
        }
        has_granted
    }

    /// While this runs, `waiters` holds only the older ones that must still wait.
    fn fits(&self, number: u64, wanted: &Entry) -> bool {
        let held = self.entries.get(&number).map_or(0, |entry| entry.bytes);
        match wanted.bytes.saturating_sub(held) {
            0 => self.overdraft_covering(number).is_none(),
            more => self.waiters.is_empty() && self.total.saturating_add(more) <= self.limit,
        }
    }

    /// The overdraft that covers a reservation as it stands.
    fn overdraft_covering(&self, number: u64) -> Option<usize> {
        let request = self.entries.get(&number)?.owner.request;
        let mut overdrafts = self.overdrafts.iter();
        overdrafts.position(|overdraft| overdraft.owner.request == request)
    }

    fn overdraw(&mut self, number: u64, wanted: &Entry) -> bool {
        let held = self.entries.get(&number).map_or(0, |entry| entry.bytes);
        let growing = (wanted.bytes > held).then_some(number);
        if let Some(own) = self.overdraft_of(&wanted.owner.holder) {
            let overdraft = &mut self.overdrafts[own];
            let is_free = overdraft.owner.request == wanted.owner.request
                && overdraft.growing.is_none_or(|other| other == number);
            if is_free {
                overdraft.growing = growing;
            }
            return is_free;
        }
        let overdraft = Overdraft {
            owner: wanted.owner.clone(),
            growing,
            since: Instant::now(),
        };
        // A reservation that changes hands takes its overdraft along.
        match self.overdraft_covering(number) {
            Some(before) => self.overdrafts[before] = overdraft,
            None if self.overdrafts.len() < MAX_OVERDRAFTS => self.overdrafts.push(overdraft),
            None => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests;
