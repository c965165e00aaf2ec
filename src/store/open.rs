//! Connects to the database. A file that is made here is private to the user.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{AnyConnection, AnyPool, ConnectOptions, Connection};

use super::{StoreError, files, migrate};
use crate::settings::StorePlace;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);

/// Opens the database in today's format.
pub async fn open(place: &StorePlace, max_connections: u32) -> Result<AnyPool, StoreError> {
    let options = match place {
        StorePlace::File(path) => {
            make_file(path)?;
            options_for_file(path)?
        }
        StorePlace::Postgres(url) => options_for(url)?,
        StorePlace::Nowhere => {
            let why = "there is no home folder to keep it in. Set store.url";
            return Err(StoreError(why.into()));
        }
    };
    // A pool would try again until its time is up, and then not say what was wrong.
    let mut first = AnyConnection::connect_with(&options).await?;
    migrate::run(&mut first, matches!(place, StorePlace::File(_))).await?;
    first.close().await?;
    if let StorePlace::File(path) = place {
        files::note_opened(path);
    }
    let pool = AnyPoolOptions::new()
        .max_connections(max_connections)
        .test_before_acquire(matches!(place, StorePlace::Postgres(_)))
        .acquire_timeout(ACQUIRE_TIMEOUT);
    Ok(pool.connect_lazy_with(options))
}

/// How to connect to a SQLite file that exists.
pub fn options_for_file(path: &Path) -> Result<AnyConnectOptions, StoreError> {
    let path = path.to_string_lossy();
    let path = utf8_percent_encode(&path, NON_ALPHANUMERIC);
    options_for(&format!("sqlite:{path}"))
}

fn options_for(url: &str) -> Result<AnyConnectOptions, StoreError> {
    sqlx::any::install_default_drivers();
    let options = url.parse::<AnyConnectOptions>()?;
    Ok(options.disable_statement_logging())
}

/// SQLite gives its other files the permissions of this one.
fn make_file(path: &Path) -> Result<(), StoreError> {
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
