//! A few connections to one store. A connection that fails or does not answer is dropped.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::connection::Connection;
use super::statement::{Row, Statement};
use super::wal::OpenFile;
use super::{StoreError, migrate, within_time_limit};
use crate::limits::task;
use crate::settings::StorePlace;

/// The connections to a store that has been migrated.
pub struct Pool {
    place: StorePlace,
    /// Set only for SQLite.
    file: Option<Arc<OpenFile>>,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
}

impl Pool {
    /// Makes or migrates the store, if it needs that.
    pub async fn open(place: &StorePlace, max_connections: usize) -> Result<Arc<Self>, StoreError> {
        let file = match place {
            StorePlace::File(path) => Some(OpenFile::at(path).await?),
            _ => {
                migrate::run(place).await?.close().await?;
                None
            }
        };
        Ok(Arc::new(Self {
            place: place.clone(),
            file,
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(max_connections)),
        }))
    }

    /// Runs all of the statements or none. Once begun, they go on even if this future is dropped,
    /// so a caller who leaves costs no connection.
    pub async fn run(self: Arc<Self>, statements: Vec<Statement>) -> Result<Vec<Row>, StoreError> {
        let permit = self.permits.clone().acquire_owned().await;
        let (sender, outcome) = oneshot::channel();
        task::spawn(async move {
            let _permit = permit;
            let _ = sender.send(within_time_limit(self.run_here(statements)).await);
        });
        outcome.await.map_err(std::io::Error::other)?
    }

    async fn run_here(&self, statements: Vec<Statement>) -> Result<Vec<Row>, StoreError> {
        self.check_files().await?;
        let mut connection = self.take_connection().await?;
        let rows = connection.run_all(statements).await?;
        self.idle.lock().push(connection);
        self.check_files().await?;
        Ok(rows)
    }

    async fn check_files(&self) -> Result<(), StoreError> {
        match &self.file {
            Some(file) => file.check().await,
            None => Ok(()),
        }
    }

    async fn take_connection(&self) -> Result<Connection, StoreError> {
        let idle = self.idle.lock().pop();
        if let Some(mut connection) = idle {
            if connection.is_alive().await {
                return Ok(connection);
            }
            // The others lead to the same server.
            self.idle.lock().clear();
        }
        Connection::open(&self.place).await
    }
}
