//! Brings a database to today's format. A migration that has been released never changes.

use std::time::Duration;

use sqlx::{AnyConnection, Connection, Executor};

use super::StoreError;

/// Each takes the store from the format of its index to the next.
const MIGRATIONS: [&str; 2] = [
    include_str!("migrations/0001_accounts.sql"),
    include_str!("migrations/0002_audit.sql"),
];

const INFO_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS store_info (name TEXT PRIMARY KEY, value TEXT NOT NULL)";
/// Replicas that start together take turns under this lock, whose number spells "toolgate".
const POSTGRES_LOCK: &str = "SELECT pg_advisory_xact_lock(8390047142645298277)";

/// Runs the migrations that the database lacks, all or none. One that lacks none is not written to,
/// so it can be read while it is full or locked.
pub async fn run(connection: &mut AnyConnection, is_sqlite: bool) -> Result<(), StoreError> {
    let written = format_of(connection).await.ok().flatten();
    if written != Some(MIGRATIONS.len().to_string()) {
        upgrade(connection, is_sqlite).await?;
    }
    if is_sqlite {
        use_write_ahead_log(connection).await?;
    }
    Ok(())
}

async fn format_of(connection: &mut AnyConnection) -> Result<Option<String>, sqlx::Error> {
    sqlx::query_scalar("SELECT value FROM store_info WHERE name = 'format'")
        .fetch_optional(connection)
        .await
}

/// Another encoding would refuse some of a caller's text, and with it all that is written beside.
async fn check_encoding(connection: &mut AnyConnection) -> Result<(), StoreError> {
    let query = sqlx::query_scalar("SELECT current_setting('server_encoding')");
    let encoding: String = query.fetch_one(connection).await?;
    match encoding.as_str() {
        "UTF8" | "SQL_ASCII" => Ok(()),
        _ => Err(StoreError(format!("its encoding is {encoding}, not UTF8"))),
    }
}

async fn upgrade(connection: &mut AnyConnection, is_sqlite: bool) -> Result<(), StoreError> {
    let begin = if is_sqlite {
        "BEGIN IMMEDIATE"
    } else {
        "BEGIN"
    };
    let mut transaction = connection.begin_with(begin).await?;
    if !is_sqlite {
        check_encoding(&mut transaction).await?;
        transaction.execute(POSTGRES_LOCK).await?;
        transaction
            .execute("SET LOCAL client_min_messages = warning")
            .await?;
    }
    transaction.execute(INFO_TABLE).await?;
    let written = format_of(&mut transaction).await?.unwrap_or("0".into());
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
    Ok(transaction.commit().await?)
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
