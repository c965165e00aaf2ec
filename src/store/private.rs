//! Makes the store's files, for this user alone.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use super::StoreError;

/// Makes an empty database if there is none. SQLite gives its other files the same permissions.
pub fn make_database(path: &Path) -> Result<(), StoreError> {
    match create_private(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(StoreError(format!(
            "{} cannot be made: {error}. Set store.url to a place that can be written",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Makes a new file, and its folders, for this user alone. It never opens one that exists, since
/// closing that would drop SQLite's locks.
pub fn create_private(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}
