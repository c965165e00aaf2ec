//! Keeps what must last, in SQLite or PostgreSQL. Nothing is opened or made until it is needed.

mod accounts;
mod cipher;
mod migrate;
mod notes;
mod open;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub use accounts::AccountKey;
use cipher::Cipher;
use sha2::{Digest, Sha256};
use sqlx::AnyPool;
use tokio::sync::OnceCell;

use crate::settings::{self, StorePlace, scrub};

/// A network that drops packets must not hold a call for longer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why the store cannot be used, as the end of a sentence.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store cannot be used: {0}")]
pub struct StoreError(String);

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
    pool: OnceCell<AnyPool>,
    cipher: OnceCell<Cipher>,
}

impl Store {
    /// The store of these settings, which is the one `before` if they are the same.
    pub fn new(settings: &settings::Store, before: Option<&Arc<Self>>) -> Arc<Self> {
        if let Some(same) = before.filter(|before| before.settings == *settings) {
            return same.clone();
        }
        Arc::new(Self {
            settings: settings.clone(),
            pool: OnceCell::new(),
            cipher: OnceCell::new(),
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
    fn exists(&self) -> bool {
        match &self.settings.place {
            _ if self.pool.initialized() => true,
            StorePlace::File(path) => path.exists(),
            StorePlace::Postgres(_) => true,
            StorePlace::Nowhere => false,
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
            let opening = || Box::pin(open::open(&self.settings.place));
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
