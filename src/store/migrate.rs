//! Migrates a database to the current format. A migration that has been released never changes.

use super::StoreError;
use super::connection::Connection;
use super::statement::Statement;
use crate::settings::StorePlace;

/// The migration at index N takes the store from format N to format N + 1.
const MIGRATIONS: [Migration; 6] = [
    Migration::Both(include_str!("migrations/0001_accounts.sql")),
    Migration::Both(include_str!("migrations/0002_audit.sql")),
    Migration::Postgres(include_str!("migrations/0003_audit_changes.postgres.sql")),
    Migration::Both(include_str!("migrations/0004_management.sql")),
    Migration::Both(include_str!("migrations/0005_sign_ins.sql")),
    Migration::Both(include_str!("migrations/0006_rules.sql")),
];
/// The first format that has entries.
pub const FORMAT_WITH_ENTRIES: usize = 4;

enum Migration {
    Both(&'static str),
    Postgres(&'static str),
}

/// Replicas that start together take turns under this lock, whose number spells "toolgate".
const POSTGRES_LOCK: &str =
    "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(8390047142645298277)";
const INFO_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS store_info (name TEXT PRIMARY KEY, value TEXT NOT NULL)";
/// This breaks the table's key, and so the transaction, if the format is no longer the given one.
const FAIL_UNLESS_FORMAT_IS: &str =
    "INSERT INTO store_info SELECT * FROM store_info WHERE name = 'format' AND value <> $1";
const SET_FORMAT: &str = "INSERT INTO store_info (name, value) VALUES ('format', $1) \
    ON CONFLICT (name) DO UPDATE SET value = excluded.value";

/// Runs the migrations that the database lacks, all or none, and returns a connection to it. One
/// that lacks none is not written to, so it can be read while it is full or locked.
pub async fn run(place: &StorePlace) -> Result<Connection, StoreError> {
    let mut failed_upgrade = None;
    loop {
        let mut connection = Connection::open(place).await?;
        let format = read_format(&mut connection).await?;
        if format == MIGRATIONS.len() {
            return Ok(connection);
        }
        // An upgrade also fails when another process was first, and the format has then changed.
        if let Some((_, error)) = failed_upgrade.take_if(|(from, _)| *from == format) {
            return Err(error);
        }
        match upgrade(&mut connection, format).await {
            Ok(()) => return Ok(connection),
            Err(error) => failed_upgrade = Some((format, error)),
        }
    }
}

/// An empty database has format 0. A format that we do not know is an error.
pub async fn read_format(connection: &mut Connection) -> Result<usize, StoreError> {
    let find_table = match connection {
        Connection::Sqlite(_) => "SELECT 1 FROM sqlite_schema WHERE name = 'store_info'",
        Connection::Postgres(_) => "SELECT 1 WHERE to_regclass('store_info') IS NOT NULL",
    };
    if connection.run(Statement::new(find_table)).await?.is_empty() {
        return Ok(0);
    }
    let reading = Statement::new("SELECT value FROM store_info WHERE name = 'format'");
    let Some(row) = connection.run(reading).await?.pop() else {
        return Ok(0);
    };
    let written = row.text(0)?;
    match written.parse() {
        Ok(format) if format <= MIGRATIONS.len() => Ok(format),
        _ => Err(StoreError(format!(
            "it has format {written}, from a newer toolgate, and this one knows format {}. \
             Nothing was changed. Upgrade toolgate",
            MIGRATIONS.len()
        ))),
    }
}

async fn upgrade(connection: &mut Connection, format: usize) -> Result<(), StoreError> {
    let is_postgres = matches!(connection, Connection::Postgres(_));
    let mut statements = Vec::new();
    if is_postgres {
        check_encoding(connection).await?;
        statements.push(Statement::new(POSTGRES_LOCK));
    }
    statements.push(Statement::new(INFO_TABLE));
    statements.push(Statement::new(FAIL_UNLESS_FORMAT_IS).bind(&format.to_string()));
    for migration in MIGRATIONS.iter().skip(format) {
        match migration {
            Migration::Postgres(_) if !is_postgres => {}
            Migration::Both(sql) | Migration::Postgres(sql) => {
                statements.push(Statement::new(*sql))
            }
        }
    }
    statements.push(Statement::new(SET_FORMAT).bind(&MIGRATIONS.len().to_string()));
    connection.run_all(statements).await.map(drop)
}

/// Another encoding would refuse some characters, and so fail a whole batch of audit rows.
async fn check_encoding(connection: &mut Connection) -> Result<(), StoreError> {
    let reading = Statement::new("SELECT current_setting('server_encoding')");
    for row in connection.run(reading).await? {
        let encoding = row.text(0)?;
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(StoreError(format!("its encoding is {encoding}, not UTF8")));
        }
    }
    Ok(())
}
