//! Keeps a SQLite store fit to be copied. While it is open, its newest rows are in a second file,
//! the write-ahead log.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use sqlx::{AnyConnection, Connection, Executor};

use super::StoreError;
use super::cipher::key_file_of;
use super::open::{create_private, options_for_file};

/// The stores that this process has opened, under any settings.
static OPENED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Notes a store for `checkpoint_all`.
pub(super) fn note_opened(path: &Path) {
    OPENED.lock().insert(path.into());
}

/// Moves the rows of each opened store's log into its main file. This is for the end of the process.
pub fn checkpoint_all() {
    for path in std::mem::take(&mut *OPENED.lock()) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        let runtime = runtime.map_err(StoreError::from);
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(checkpoint(&path))) {
            tracing::warn!("the store's -wal file may still hold some of it: {error}");
        }
    }
}

/// If another process is still using the store, that one does the rest at its own end.
async fn checkpoint(path: &Path) -> Result<(), StoreError> {
    let mut connection = AnyConnection::connect_with(&options_for_file(path)?).await?;
    connection.execute("PRAGMA busy_timeout = 1000").await?;
    connection
        .execute("PRAGMA wal_checkpoint(TRUNCATE)")
        .await?;
    Ok(connection.close().await?)
}

/// Writes the store as it is at one moment to a new file, and its key file beside that. It returns
/// the copy of the key file, if there is one. It replaces no file, and a failure leaves none.
pub async fn back_up(store: &Path, copy: &Path) -> Result<Option<PathBuf>, StoreError> {
    let database = NewFile::create(copy)?;
    let mut connection = AnyConnection::connect_with(&options_for_file(store)?).await?;
    let copying = sqlx::query("VACUUM INTO $1").bind(copy.to_string_lossy().into_owned());
    copying.execute(&mut connection).await?;
    connection.close().await?;

    // The key is read last, since a first login may have made it a moment ago.
    let key_copy = match File::open(key_file_of(store)) {
        Ok(mut key) => {
            let mut key_copy = NewFile::create(&key_file_of(copy))?;
            io::copy(&mut key, &mut key_copy.file)?;
            Some(key_copy.keep()?)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    database.keep()?;
    Ok(key_copy)
}

/// A private file that is removed unless it is kept.
struct NewFile {
    file: File,
    unfinished: Option<PathBuf>,
}

impl NewFile {
    fn create(path: &Path) -> Result<Self, StoreError> {
        let file = create_private(path)
            .map_err(|error| StoreError(format!("{} cannot be made: {error}", path.display())))?;
        Ok(Self {
            file,
            unfinished: Some(path.into()),
        })
    }

    fn keep(mut self) -> io::Result<PathBuf> {
        self.file.sync_all()?;
        Ok(self.unfinished.take().unwrap_or_default())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(path) = &self.unfinished {
            let _ = std::fs::remove_file(path);
        }
    }
}
