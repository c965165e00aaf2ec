//! Keeps what must last, in SQLite or PostgreSQL. Nothing is opened or made until it is needed.

mod accounts;
mod audit;
mod audit_search;
mod backup;
mod cipher;
mod connection;
mod migrate;
mod notes;
mod pool;
mod private;
mod statement;
mod wal;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub use accounts::AccountKey;
pub use audit::{AuditKey, AuditRow};
pub use audit_search::{AuditColumn, AuditGroup, AuditQuery, FAILED, FoundRow, Order};
pub use backup::back_up;
use cipher::Cipher;
pub use cipher::key_file_of;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pool::Pool;
use sha2::{Digest, Sha256};
use statement::{Row, Statement};
use tokio::sync::OnceCell;
pub use wal::checkpoint_all;

use crate::secrets::scrub;
use crate::settings::{self, StorePlace};

/// A network that drops packets must not hold a call for longer.
pub const TIMEOUT: Duration = Duration::from_secs(10);
const USUAL_CONNECTIONS: usize = 4;

/// Why the store cannot be used, as the end of a sentence.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store cannot be used: {0}")]
pub struct StoreError(String);

impl StoreError {
    fn no_place() -> Self {
        Self("there is no home folder to keep it in. Set store.url".into())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let why = match &error {
            sqlx::Error::Database(said) => said.message().into(),
            other => other.to_string(),
        };
        Self(format!("{} (store.url)", scrub(&why)))
    }
}

/// One database, under one secret.
pub struct Store {
    settings: settings::Store,
    max_connections: usize,
    pool: OnceCell<Arc<Pool>>,
    cipher: OnceCell<Cipher>,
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

    fn with_connections(settings: &settings::Store, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            max_connections,
            settings: settings.clone(),
            pool: OnceCell::new(),
            cipher: OnceCell::new(),
        })
    }

    /// Fails unless secrets can be kept here, so that nobody logs in for nothing.
    pub async fn prepare(&self) -> Result<(), StoreError> {
        // The key may be known from before, so a read shows whether the store still answers.
        self.run(Statement::new("SELECT 1")).await?;
        self.cipher().await.map(drop)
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

    /// Runs one statement, and returns its rows.
    async fn run(&self, statement: Statement) -> Result<Vec<Row>, StoreError> {
        self.run_all(vec![statement]).await
    }

    /// Runs all of the statements or none, once the store has been made and migrated.
    fn run_all(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>, StoreError>> {
        let running = async move {
            let opening = || Pool::open(&self.settings.place, self.max_connections);
            let pool = self.pool.get_or_try_init(opening).await?;
            pool.clone().run(statements).await
        };
        within_time_limit(running).boxed()
    }

    /// The text in the first column of a statement's only row, if it gives one.
    async fn read_text(&self, statement: Statement) -> Result<Option<String>, StoreError> {
        let row = self.run(statement).await?.pop();
        row.map(|row| row.text(0)).transpose()
    }

    /// The number in the first column of a statement's only row, or 0 if it gives none.
    async fn read_number(&self, statement: Statement) -> Result<i64, StoreError> {
        let row = self.run(statement).await?.pop();
        row.map_or(Ok(0), |row| row.number(0))
    }

    fn cipher(&self) -> BoxFuture<'_, Result<&Cipher, StoreError>> {
        within_time_limit(self.cipher.get_or_try_init(|| Cipher::unlock(self))).boxed()
    }
}

async fn within_time_limit<T>(
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let too_slow = |_| {
        let seconds = TIMEOUT.as_secs();
        StoreError(format!("it did not answer within {seconds} seconds"))
    };
    let outcome = tokio::time::timeout(TIMEOUT, work).await;
    outcome.map_err(too_slow)?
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
