//! Commits records in groups, from a thread of its own. That outlives the runtime, and so can write
//! the calls that a shutdown cancels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::Entry;
use crate::limits::{Holder, SlotGuard, Slots};
use crate::settings;
use crate::store::{AuditKey, AuditRow, Store, StoreError};

/// Once this much is unwritten, only a caller with a small share of it may begin a call.
const MAX_BACKLOG_BYTES: usize = 32 << 20;
/// What a row takes in memory beside its JSON.
const BYTES_PER_ROW: usize = 250;
const MAX_ROWS_AT_ONCE: usize = 1000;
/// A commit takes no further unwritten row once it has this much.
const MAX_BYTES_AT_ONCE: usize = 2 << 20;
/// Rows that no call waits for are gathered for this long.
const GATHER: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const FLUSH_LIMIT: Duration = Duration::from_secs(5);

/// There is one writer for each store. It survives a reload, with its unwritten rows.
static WRITERS: Mutex<Vec<Arc<Writer>>> = Mutex::new(Vec::new());

type Committed = oneshot::Sender<Result<(), StoreError>>;

/// Writes to one store. It has its own connection, so that no search can hold up a call.
pub struct Writer {
    store: Arc<Store>,
    queue: Mutex<Queue>,
    has_rows: Notify,
    has_waiters: Notify,
    /// Fires after each attempt to commit.
    attempted: Notify,
}

#[derive(Default)]
struct Queue {
    /// The rows whose calls wait for the commit. If that fails, the call is refused, and its row
    /// comes back through `add`.
    waiting: BTreeMap<AuditKey, (AuditRow, Committed)>,
    /// The rows that no call waits for. They are retried until they are committed.
    unwritten: BTreeMap<AuditKey, Unwritten>,
    /// The rows in `unwritten`, and those of them that are being written.
    backlog: Backlog,
    /// Each caller's bytes in the backlog.
    backlog_bytes: Slots,
    /// Why the latest attempt failed.
    failure: Option<StoreError>,
    /// The calls that were refused, with no record, because the backlog was full.
    missed: u64,
    has_thread: bool,
}

/// What is still to be written.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub rows: usize,
    pub since: Option<Instant>,
}

/// A row of the backlog.
struct Unwritten {
    row: AuditRow,
    _room: SlotGuard,
}

/// The rows of one commit.
struct Group {
    waiting: BTreeMap<AuditKey, (AuditRow, Committed)>,
    unwritten: Vec<Unwritten>,
    /// When the group was taken from the queue, if that left the queue empty.
    emptied_at: Option<Instant>,
}

impl Writer {
    pub fn of(settings: &settings::Store) -> Arc<Self> {
        let mut writers = WRITERS.lock();
        if let Some(same) = writers.iter().find(|it| it.store.settings == *settings) {
            return same.clone();
        }
        let writer = Arc::new(Self {
            store: Store::with_connections(settings, 1),
            queue: Mutex::default(),
            has_rows: Notify::new(),
            has_waiters: Notify::new(),
            attempted: Notify::new(),
        });
        writers.push(writer.clone());
        writer
    }

    /// Waits while the backlog has no room for this caller, unless the store is failing.
    pub async fn make_room(&self, caller: &Holder) -> Result<(), StoreError> {
        loop {
            let attempted = self.attempted.notified();
            {
                let mut queue = self.queue.lock();
                if queue.backlog_bytes.has_room_for(caller, MAX_BACKLOG_BYTES) {
                    return Ok(());
                }
                if let Some(failure) = queue.failure.clone() {
                    queue.missed += 1;
                    return Err(failure);
                }
            }
            attempted.await;
        }
    }

    /// Returns once the store has the row.
    pub async fn commit(self: &Arc<Self>, row: AuditRow) -> Result<(), StoreError> {
        let (committed, outcome) = oneshot::channel();
        {
            let mut queue = self.queue.lock();
            self.start_thread(&mut queue)?;
            queue.waiting.insert(row.key, (row, committed));
        }
        self.has_waiters.notify_one();
        self.has_rows.notify_one();
        outcome.await.map_err(std::io::Error::other)?
    }

    /// Keeps a row until it has been committed.
    pub fn add(self: &Arc<Self>, row: AuditRow) {
        let mut queue = self.queue.lock();
        if let Err(error) = self.start_thread(&mut queue) {
            queue.failure = Some(error);
        }
        queue.add(row);
        drop(queue);
        self.has_rows.notify_one();
    }

    pub fn backlog(&self) -> Backlog {
        self.queue.lock().backlog
    }

    fn start_thread(self: &Arc<Self>, queue: &mut Queue) -> Result<(), StoreError> {
        if !queue.has_thread {
            let writer = self.clone();
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build()?;
            let thread = std::thread::Builder::new().name("audit".into());
            thread.spawn(move || runtime.block_on(writer.write_forever()))?;
            queue.has_thread = true;
        }
        Ok(())
    }

    async fn write_forever(&self) {
        loop {
            while self.queue.lock().is_empty() {
                self.has_rows.notified().await;
            }
            let gathering = async {
                while !self.queue.lock().should_commit_now() {
                    self.has_waiters.notified().await;
                }
            };
            let _ = timeout(GATHER, gathering).await;

            let group = self.queue.lock().take_group();
            let waiting = group.waiting.values().map(|(row, _)| row);
            let unwritten = group.unwritten.iter().map(|unwritten| &unwritten.row);
            let rows: Vec<_> = waiting.chain(unwritten).collect();
            let outcome = self.store.write_audit(&rows).await;
            self.queue.lock().settle(group, &outcome);
            self.attempted.notify_waiters();
            if outcome.is_err() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}

fn size(row: &AuditRow) -> usize {
    row.record.capacity() + BYTES_PER_ROW
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.unwritten.is_empty()
    }

    fn should_commit_now(&self) -> bool {
        !self.waiting.is_empty()
            || self.unwritten.len() >= MAX_ROWS_AT_ONCE
            || self.backlog_bytes.used() >= MAX_BYTES_AT_ONCE
    }

    fn add(&mut self, row: AuditRow) {
        // A call that was cancelled while it waited has no beginning to write any more.
        self.waiting.remove(&row.key);
        self.backlog.rows += 1;
        self.backlog.since.get_or_insert_with(Instant::now);
        let caller = row.caller.as_str().into();
        let _room = self
            .backlog_bytes
            .take_anyway(&caller, size(&row), MAX_BACKLOG_BYTES);
        self.unwritten.insert(row.key, Unwritten { row, _room });
    }

    fn take_group(&mut self) -> Group {
        let mut unwritten = Vec::new();
        let mut bytes = 0;
        while unwritten.len() < MAX_ROWS_AT_ONCE
            && bytes < MAX_BYTES_AT_ONCE
            && let Some((_, oldest)) = self.unwritten.pop_first()
        {
            bytes += size(&oldest.row);
            unwritten.push(oldest);
        }
        Group {
            waiting: std::mem::take(&mut self.waiting),
            unwritten,
            emptied_at: self.unwritten.is_empty().then(Instant::now),
        }
    }

    fn settle(&mut self, mut group: Group, outcome: &Result<(), StoreError>) {
        match (outcome, &self.failure) {
            (Err(error), None) => {
                tracing::error!("the audit is held back, and write tools are refused: {error}");
            }
            (Ok(()), Some(_)) => tracing::info!("the audit is written again"),
            _ => {}
        }
        self.failure = outcome.clone().err();
        if outcome.is_ok() {
            self.note_written(&group);
        } else {
            let rows = group
                .unwritten
                .into_iter()
                .map(|unwritten| (unwritten.row.key, unwritten));
            self.unwritten.extend(rows);
            // Those that came meanwhile need not wait for a failure of their own.
            group.waiting.append(&mut self.waiting);
        }
        for (_, committed) in group.waiting.into_values() {
            let _ = committed.send(outcome.clone());
        }
    }

    fn note_written(&mut self, group: &Group) {
        let backlog = &mut self.backlog;
        backlog.rows -= group.unwritten.len();
        let since = group.emptied_at.or(backlog.since);
        backlog.since = since.filter(|_| backlog.rows > 0);
        if let missed @ 1.. = std::mem::take(&mut self.missed) {
            let mut gap = Entry::new("gap", "local", "audit_down");
            gap.reason = Some(format!("{missed} calls were refused, and have no record"));
            self.add(gap.to_row());
        }
    }
}

/// Waits a bounded time for every record so far to be written, and logs what was not.
pub fn flush() {
    let deadline = Instant::now() + FLUSH_LIMIT;
    for writer in WRITERS.lock().iter() {
        while writer.backlog().rows > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        if let records @ 1.. = writer.backlog().rows {
            tracing::error!(
                records,
                "audit records could not be written before the exit"
            );
        }
    }
}
