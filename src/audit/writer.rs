//! Commits records in groups, from a thread of its own. That outlives the runtime, and so can write
//! the calls that a shutdown cancels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::Entry;
use crate::limits::{Held, Holder, Slots};
use crate::settings;
use crate::store::{AuditKey, AuditRow, Store, StoreError};

/// With this much unwritten, only a caller who has little of it may begin a call.
const MAX_BACKLOG_BYTES: usize = 32 << 20;
/// What a row takes in memory beside its JSON.
const BYTES_PER_ROW: usize = 250;
const MAX_ROWS_AT_ONCE: usize = 1000;
/// A commit takes no further ended row once it has this much.
const MAX_BYTES_AT_ONCE: usize = 2 << 20;
/// Rows that no call waits for are gathered for this long.
const GATHER: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const FLUSH_LIMIT: Duration = Duration::from_secs(5);

/// One for each store. A reload keeps it, with whatever it has still to write.
static WRITERS: Mutex<Vec<Arc<Writer>>> = Mutex::new(Vec::new());

type Committed = oneshot::Sender<Result<(), StoreError>>;

/// The way into one store. It has its own connection, so that no search can hold up a call.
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
    /// The calls that wait to be sent. If one is not committed, it is refused, and that is added.
    waiting: BTreeMap<AuditKey, (AuditRow, Committed)>,
    /// These are kept until they are committed.
    ended: BTreeMap<AuditKey, Ended>,
    /// The rows in `ended`, and those of them that are being written.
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
struct Ended {
    row: AuditRow,
    _room: Held,
}

/// The rows of one commit.
struct Group {
    waiting: BTreeMap<AuditKey, (AuditRow, Committed)>,
    ended: Vec<Ended>,
    /// When it was taken, if it left no row behind.
    emptied_at: Option<Instant>,
}

impl Writer {
    /// The writer of this store.
    pub fn of(settings: &settings::Store) -> Arc<Self> {
        let mut writers = WRITERS.lock();
        if let Some(same) = writers.iter().find(|it| it.store.is_that_of(settings)) {
            return same.clone();
        }
        let writer = Arc::new(Self {
            store: Store::with_one_connection(settings),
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

    /// What is still to be written.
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
                while !self.queue.lock().is_pressing() {
                    self.has_waiters.notified().await;
                }
            };
            let _ = timeout(GATHER, gathering).await;

            let group = self.queue.lock().take_group();
            let waiting = group.waiting.values().map(|(row, _)| row);
            let ended = group.ended.iter().map(|ended| &ended.row);
            let rows: Vec<_> = waiting.chain(ended).collect();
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
        self.waiting.is_empty() && self.ended.is_empty()
    }

    fn is_pressing(&self) -> bool {
        !self.waiting.is_empty()
            || self.ended.len() >= MAX_ROWS_AT_ONCE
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
        self.ended.insert(row.key, Ended { row, _room });
    }

    fn take_group(&mut self) -> Group {
        let mut ended = Vec::new();
        let mut bytes = 0;
        while ended.len() < MAX_ROWS_AT_ONCE
            && bytes < MAX_BYTES_AT_ONCE
            && let Some((_, oldest)) = self.ended.pop_first()
        {
            bytes += size(&oldest.row);
            ended.push(oldest);
        }
        Group {
            waiting: std::mem::take(&mut self.waiting),
            ended,
            emptied_at: self.ended.is_empty().then(Instant::now),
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
            let rows = group.ended.into_iter().map(|ended| (ended.row.key, ended));
            self.ended.extend(rows);
            // Those that came meanwhile need not wait for a failure of their own.
            group.waiting.append(&mut self.waiting);
        }
        for (_, committed) in group.waiting.into_values() {
            let _ = committed.send(outcome.clone());
        }
    }

    fn note_written(&mut self, group: &Group) {
        let backlog = &mut self.backlog;
        backlog.rows -= group.ended.len();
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
