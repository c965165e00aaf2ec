//! Brings a database to today's format. A migration that has been released never changes.

use std::time::Duration;

use sqlx::{AnyConnection, Connection, Executor};

use super::StoreError;

/// Each takes the store from the format of its index to the next.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/0001_accounts.sql")];

const INFO_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS store_info (name TEXT PRIMARY KEY, value TEXT NOT NULL)";
/// Replicas that start together take turns under this lock, whose number spells "toolgate".
const POSTGRES_LOCK: &str = "SELECT pg_advisory_xact_lock(8390047142645298277)";

/// Runs the migrations that the database lacks, all or none.
pub async fn run(connection: &mut AnyConnection, is_sqlite: bool) -> Result<(), StoreError> {
    let begin = if is_sqlite {
        "BEGIN IMMEDIATE"
    } else {
        "BEGIN"
    };
    let mut transaction = connection.begin_with(begin).await?;
    if !is_sqlite {
        transaction.execute(POSTGRES_LOCK).await?;
        transaction
            .execute("SET LOCAL client_min_messages = warning")
            .await?;
    }
    transaction.execute(INFO_TABLE).await?;
    let written: Option<String> =
        sqlx::query_scalar("SELECT value FROM store_info WHERE name = 'format'")
            .fetch_optional(&mut *transaction)
            .await?;
    let written = written.unwrap_or("0".into());
    let missing = written
        .parse()
        .ok()
        .and_then(|done: usize| MIGRATIONS.get(done..));
    let Some(missing) = missing else {
        return Err(StoreError(format!(
            "it has format {written}, from a newer toolgate, and this one knows format {}. \
             Nothing was changed. Upgrade toolgate",
            MIGRATIONS.len()
        )));
    };
    for migration in missing {
        transaction.execute(*migration).await?;
    }
    if !missing.is_empty() {
        sqlx::query(
            "INSERT INTO store_info (name, value) VALUES ('format', $1) \
             ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        )
        .bind(MIGRATIONS.len().to_string())
        .execute(&mut *transaction)
        .await?;
    }
    transaction.commit().await?;
    if is_sqlite {
        use_write_ahead_log(connection).await?;
    }
    Ok(())
}

/// Readers then never wait for a writer. SQLite does not wait for the lock that this change needs.
async fn use_write_ahead_log(connection: &mut AnyConnection) -> Result<(), sqlx::Error> {
    let mut attempts_left = 20;
    loop {
        match connection.execute("PRAGMA journal_mode = WAL").await {
            Err(_) if attempts_left > 0 => attempts_left -= 1,
            outcome => return outcome.map(drop),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
