//! One connection to either database.
//!
//! PostgreSQL gets each transaction as one message, with its values written in. The server then
//! runs it to its end, whatever becomes of this process, so a replica that freezes holds no lock.
//! Nothing is prepared or left set, so a pooler such as PgBouncer may pass each message to another
//! session.

use std::path::Path;
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, SqliteConnection};
use tokio::time::timeout;

use super::statement::{Row, Statement, Value};
use super::{StoreError, TIMEOUT};
use crate::settings::StorePlace;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const NO_PLACE: &str = "there is no home folder to keep it in. Set store.url";
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// After an error a connection may be inside a transaction, and must be dropped.
pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(Box<PgConnection>),
}

impl Connection {
    pub async fn open(place: &StorePlace) -> Result<Self, StoreError> {
        match place {
            StorePlace::File(path) => Self::open_sqlite(path).await,
            StorePlace::Postgres(url) => Self::open_postgres(url).await,
            StorePlace::Nowhere => Err(StoreError(NO_PLACE.into())),
        }
    }

    /// Opens a SQLite file that exists.
    pub async fn open_sqlite(path: &Path) -> Result<Self, StoreError> {
        let options = SqliteConnectOptions::new().filename(path);
        let options = options.disable_statement_logging();
        Ok(Self::Sqlite(options.connect().await?))
    }

    async fn open_postgres(url: &str) -> Result<Self, StoreError> {
        let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
        // PgBouncer refuses this setting, and the store has no fractions.
        let options = options.extra_float_digits(None);
        let connected = timeout(CONNECT_TIMEOUT, options.connect()).await;
        let connected =
            connected.map_err(|_| StoreError("it cannot be reached (store.url)".into()))?;
        Ok(Self::Postgres(Box::new(connected?)))
    }

    pub async fn is_alive(&mut self) -> bool {
        match self {
            Self::Sqlite(_) => true,
            Self::Postgres(server) => {
                matches!(timeout(PING_TIMEOUT, server.ping()).await, Ok(Ok(())))
            }
        }
    }

    pub async fn run(&mut self, statement: Statement) -> Result<Vec<Row>, StoreError> {
        self.run_all(vec![statement]).await
    }

    /// Runs all of the statements or none, and returns the rows that they give.
    pub async fn run_all(&mut self, statements: Vec<Statement>) -> Result<Vec<Row>, StoreError> {
        match self {
            Self::Sqlite(file) => run_on_sqlite(file, statements).await,
            Self::Postgres(server) => run_on_postgres(server, &statements).await,
        }
    }

    pub async fn close(self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(file) => Ok(file.close().await?),
            Self::Postgres(server) => Ok(server.close().await?),
        }
    }
}

async fn run_on_sqlite(
    file: &mut SqliteConnection,
    mut statements: Vec<Statement>,
) -> Result<Vec<Row>, StoreError> {
    if statements.len() > 1 {
        statements.insert(0, Statement::new("BEGIN IMMEDIATE"));
        statements.push(Statement::new("COMMIT"));
    }
    let mut rows = Vec::new();
    for Statement { sql, values } in statements {
        let mut query = sqlx::query(AssertSqlSafe(sql));
        for value in values {
            query = match value {
                Value::Number(number) => query.bind(number),
                Value::Text(text) => query.bind(text),
            };
        }
        let found = query.fetch_all(&mut *file).await?;
        rows.extend(found.into_iter().map(Row::Sqlite));
    }
    Ok(rows)
}

async fn run_on_postgres(
    server: &mut PgConnection,
    statements: &[Statement],
) -> Result<Vec<Row>, StoreError> {
    // The server gives up when we do, so that no work piles up behind a lock.
    let mut message = format!("SET LOCAL statement_timeout = {}", TIMEOUT.as_millis());
    for statement in statements {
        message += ";\n";
        message += &statement.with_constants()?;
    }
    let query = sqlx::raw_sql(AssertSqlSafe(message));
    let rows = query.fetch_all(&mut *server).await?;
    server.shrink_buffers();
    Ok(rows.into_iter().map(Row::Postgres).collect())
}
