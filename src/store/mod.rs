//! Keeps what must last, in SQLite or PostgreSQL. Nothing is opened or made until it is needed.

mod accounts;
mod audit;
mod audit_search;
mod cipher;
mod files;
mod migrate;
mod notes;
mod open;

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

pub use accounts::AccountKey;
pub use audit::{AuditKey, AuditRow};
pub use audit_search::{AuditColumn, AuditGroup, AuditQuery, FAILED, FoundRow, Order};
use cipher::Cipher;
pub use cipher::key_file_of;
pub use files::{back_up, checkpoint_all};
use sha2::{Digest, Sha256};
use sqlx::AnyPool;
use tokio::sync::OnceCell;

use crate::secrets::scrub;
use crate::settings::{self, StorePlace};

/// A network that drops packets must not hold a call for longer.
const TIMEOUT: Duration = Duration::from_secs(10);
const USUAL_CONNECTIONS: u32 = 4;

/// Why the store cannot be used, as the end of a sentence.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store cannot be used: {0}")]
pub struct StoreError(String);

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let why = match &error {
            sqlx::Error::Database(said) => said.message().into(),
            sqlx::Error::PoolTimedOut => "it cannot be reached".into(),
            other => other.to_string(),
        };
        Self(format!("{} (store.url)", scrub(&why)))
    }
}

/// One database, under one secret.
pub struct Store {
    settings: settings::Store,
    max_connections: u32,
    pool: OnceCell<AnyPool>,
    cipher: OnceCell<Cipher>,
    /// That of the SQLite file which was opened.
    inode: OnceLock<u64>,
}

impl Store {
    /// The store of these settings, which is the one `before` if they are the same.
    pub fn new(settings: &settings::Store, before: Option<&Arc<Self>>) -> Arc<Self> {
        if let Some(same) = before.filter(|before| before.settings == *settings) {
            return same.clone();
        }
        Self::with_connections(settings, USUAL_CONNECTIONS)
    }

    /// For one writer. Two SQLite connections that took turns would each keep losing their cache.
    pub fn with_one_connection(settings: &settings::Store) -> Arc<Self> {
        Self::with_connections(settings, 1)
    }

    fn with_connections(settings: &settings::Store, max_connections: u32) -> Arc<Self> {
        Arc::new(Self {
            max_connections,
            settings: settings.clone(),
            pool: OnceCell::new(),
            cipher: OnceCell::new(),
            inode: OnceLock::new(),
        })
    }

    /// Fails unless secrets can be kept here, so that nobody logs in for nothing.
    pub async fn prepare(&self) -> Result<(), StoreError> {
        self.with_pool(async |pool| self.cipher(pool).await.map(drop))
            .await
    }

    /// As `prepare`, but it makes no store where there is none.
    pub async fn check(&self) -> Result<(), StoreError> {
        if self.exists() {
            self.prepare().await
        } else {
            Ok(())
        }
    }

    /// Whether there may be anything to read. Asking makes no file.
    pub fn exists(&self) -> bool {
        match &self.settings.place {
            _ if self.pool.initialized() => true,
            StorePlace::File(path) => path.exists(),
            StorePlace::Postgres(_) => true,
            StorePlace::Nowhere => false,
        }
    }

    /// Whether it is the store that these settings name.
    pub fn is_that_of(&self, settings: &settings::Store) -> bool {
        self.settings == *settings
    }

    /// SQLite goes on writing to a file that has been deleted, and all of that would be lost.
    fn check_file_is_in_place(&self) -> Result<(), StoreError> {
        let StorePlace::File(path) = &self.settings.place else {
            return Ok(());
        };
        match path.metadata().map(|file| file.ino()) {
            Ok(inode) if inode == *self.inode.get_or_init(|| inode) => Ok(()),
            _ => Err(StoreError(
                "its file was moved or deleted. Put that back, or restart toolgate".into(),
            )),
        }
    }

    /// Runs some queries within the time limit, once the store has been made and migrated.
    async fn with_pool<'a, T, F>(
        &'a self,
        queries: impl FnOnce(&'a AnyPool) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let running = async {
            let opening = || Box::pin(open::open(&self.settings.place, self.max_connections));
            queries(self.pool.get_or_try_init(opening).await?).await
        };
        let too_slow = |_| {
            let seconds = TIMEOUT.as_secs();
            StoreError(format!("it did not answer within {seconds} seconds"))
        };
        let outcome = tokio::time::timeout(TIMEOUT, running).await;
        outcome.map_err(too_slow)?
    }

    async fn cipher(&self, pool: &AnyPool) -> Result<&Cipher, StoreError> {
        let unlocking = || Box::pin(Cipher::unlock(&self.settings, pool));
        self.cipher.get_or_try_init(unlocking).await
    }
}

/// An id that stands for these texts together, and shows none of them.
pub fn id_of(parts: &[&str]) -> String {
    let unambiguous = serde_json::Value::from(parts).to_string();
    hex::encode(Sha256::digest(unambiguous))
}

/// The time as the store keeps it, in milliseconds since 1970.
pub fn now_millis() -> i64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// A length of time as the store keeps it.
pub fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
