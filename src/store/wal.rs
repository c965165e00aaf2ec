//! Watches over a SQLite store's files. While the store is open, its newest rows are in a second
//! file, the write-ahead log, and a third has the index of that.
//!
//! SQLite goes on committing to files that were deleted or truncated, and all of that is lost. So
//! the files are checked before and after each transaction.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;

use super::connection::Connection;
use super::statement::Statement;
use super::{StoreError, migrate, private};
use crate::settings::StorePlace;

// These offsets are given in SQLite's documents "Database File Format" and "WAL-mode File Format".
const PAGE_SIZE_IN_DATABASE: u64 = 16;
const PAGE_COUNT_IN_DATABASE: u64 = 28;
const FRAME_COUNT_IN_INDEX: u64 = 16;
const FRAME_HEADER_BYTES: u64 = 24;

/// The stores that this process has opened, under any settings. None is ever closed, since closing
/// one of its files would drop SQLite's locks on that.
static OPENED: Mutex<BTreeMap<PathBuf, Arc<OpenFile>>> = Mutex::const_new(BTreeMap::new());

/// A SQLite store that this process has open.
pub struct OpenFile {
    /// While a connection is open, SQLite itself neither deletes nor replaces any of the files.
    keeper: Mutex<Connection>,
    database: HeldFile,
    log: HeldFile,
    index: HeldFile,
    page_size: u64,
    /// The database's length when it was last found whole.
    known_length: AtomicU64,
}

struct HeldFile {
    path: PathBuf,
    file: File,
    inode: u64,
}

#[derive(Clone, Copy, PartialEq, thiserror::Error, Debug)]
enum Damage {
    #[error("its file was moved or deleted. Put that back, or restart toolgate")]
    Moved,
    #[error("its -wal or -shm file was moved or deleted. Restart toolgate")]
    LogMoved,
    #[error("one of its files was truncated. Stop toolgate, and restore a backup")]
    Truncated,
}

impl OpenFile {
    /// Opens the store at a path, unless that has been done. It is made or migrated as needed.
    pub async fn at(path: &Path) -> Result<Arc<Self>, StoreError> {
        let mut opened = OPENED.lock().await;
        if let Some(file) = opened.get(path) {
            return Ok(file.clone());
        }
        let file = Arc::new(Self::open(path).await?);
        opened.insert(path.into(), file.clone());
        Ok(file)
    }

    async fn open(path: &Path) -> Result<Self, StoreError> {
        private::make_database(path)?;
        let mut keeper = migrate::run(&StorePlace::File(path.into())).await?;
        use_write_ahead_log(&mut keeper).await?;
        // SQLite keeps its other files beside the target of a link.
        let real_path = path.canonicalize()?;
        let beside = |ending: &str| {
            let mut name = real_path.clone().into_os_string();
            name.push(ending);
            HeldFile::open(name.into())
        };
        let database = HeldFile::open(path.into())?;
        let page_size = match u16::from_be_bytes(database.read(PAGE_SIZE_IN_DATABASE)?) {
            1 => 65_536,
            size => size.into(),
        };
        Ok(Self {
            keeper: Mutex::new(keeper),
            log: beside("-wal")?,
            index: beside("-shm")?,
            page_size,
            known_length: database.length()?.into(),
            database,
        })
    }

    /// Fails unless what is committed now would be there for the next process.
    pub async fn check(&self) -> Result<(), StoreError> {
        let Some(damage) = self.find_damage() else {
            return Ok(());
        };
        // The rows of a deleted log are still within our reach. Once another process has begun a
        // new log, they could overwrite newer ones.
        if damage == Damage::LogMoved && !self.log.path.exists() {
            let _ = self.checkpoint().await;
        }
        Err(StoreError(damage.to_string()))
    }

    fn find_damage(&self) -> Option<Damage> {
        // Another process may shorten a file between two of our reads, so it takes two failures.
        let is_whole = || self.has_every_page().unwrap_or(false);
        if !self.database.is_in_place() {
            Some(Damage::Moved)
        } else if !is_whole() && !is_whole() {
            Some(Damage::Truncated)
        } else if !self.log.is_in_place() || !self.index.is_in_place() {
            Some(Damage::LogMoved)
        } else {
            None
        }
    }

    fn has_every_page(&self) -> io::Result<bool> {
        let frames = u32::from_ne_bytes(self.index.read(FRAME_COUNT_IN_INDEX)?);
        if self.log.length()? < u64::from(frames) * (FRAME_HEADER_BYTES + self.page_size) {
            return Ok(false);
        }
        // While a checkpoint runs, the header may count pages that are still to come. So it is
        // asked only about a file that has shrunk, which a `VACUUM` may rightly cause.
        let length = self.database.length()?;
        if length < self.known_length.load(Relaxed) {
            let pages = u32::from_be_bytes(self.database.read(PAGE_COUNT_IN_DATABASE)?);
            if length < u64::from(pages) * self.page_size {
                return Ok(false);
            }
        }
        self.known_length.store(length, Relaxed);
        Ok(true)
    }

    /// Moves the log's rows into the database. If another process is still using the store, that
    /// one does the rest at its own end.
    async fn checkpoint(&self) -> Result<(), StoreError> {
        let sql = "PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE)";
        self.keeper.lock().await.run(Statement::new(sql)).await?;
        Ok(())
    }
}

impl HeldFile {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        let inode = file.metadata()?.ino();
        Ok(Self { path, file, inode })
    }

    fn is_in_place(&self) -> bool {
        let found = self.path.metadata();
        found.is_ok_and(|found| found.ino() == self.inode)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read<const BYTES: usize>(&self, offset: u64) -> io::Result<[u8; BYTES]> {
        let mut bytes = [0; BYTES];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// Turns WAL mode on, in which readers never wait for a writer. SQLite does not wait for the lock
/// that this needs, so it is retried. The `SELECT` makes SQLite create the log file.
async fn use_write_ahead_log(connection: &mut Connection) -> Result<(), StoreError> {
    let sql = "PRAGMA journal_mode = WAL; SELECT 1 FROM store_info";
    let mut attempts_left = 20;
    loop {
        match connection.run(Statement::new(sql)).await {
            Err(_) if attempts_left > 0 => attempts_left -= 1,
            outcome => return outcome.map(drop),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Moves the log of each opened store into its main file. Call this as the process exits.
pub fn checkpoint_all() {
    for file in OPENED.blocking_lock().values() {
        let checkpoint = async {
            file.check().await?;
            file.checkpoint().await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.map_err(StoreError::from);
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(checkpoint)) {
            tracing::warn!("the store's main file may lack its newest rows: {error}");
        }
    }
}
