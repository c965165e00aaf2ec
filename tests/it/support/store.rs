//! A fresh store for one test: a file, or a database on the server that `TEST_POSTGRES_URL` names.
//! With `TEST_POOLER_URL`, toolgate reaches that server through the pooler.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;

use super::Setup;

pub struct TestStore {
    /// What toolgate is given.
    pub url: String,
    direct_url: String,
    folder: TempDir,
}

/// Runs statements, and gives the text in the first column of each row.
pub async fn run_sql(url: &str, statements: &str) -> Vec<String> {
    let query = sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
    if url.starts_with("sqlite") {
        let mut connection = SqliteConnection::connect(url).await.unwrap();
        let rows = query.fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    } else {
        let mut connection = PgConnection::connect(url).await.unwrap();
        let rows = query.fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }
}

impl TestStore {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let Ok(server) = std::env::var("TEST_POSTGRES_URL") else {
            let url = format!("sqlite:{}/store.db", folder.path().display());
            let direct_url = url.clone();
            return Self {
                url,
                direct_url,
                folder,
            };
        };
        let name = format!("test_{}", rand::random::<u64>());
        let create = format!("CREATE DATABASE {name}");
        run_sql(&format!("{server}/postgres"), &create).await;
        let entrance = std::env::var("TEST_POOLER_URL").unwrap_or(server.clone());
        Self {
            url: format!("{entrance}/{name}"),
            direct_url: format!("{server}/{name}"),
            folder,
        }
    }

    /// A store as a release left it. PostgreSQL gets the file's rows, in the tables of its format.
    pub async fn of_release(database: &[u8], format: usize) -> Self {
        let store = Self::new().await;
        let file = store.folder.path().join("store.db");
        std::fs::write(&file, database).unwrap();
        if store.url.starts_with("sqlite") {
            return store;
        }
        let mut statements =
            vec!["CREATE TABLE store_info (name TEXT PRIMARY KEY, value TEXT NOT NULL)".to_owned()];
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/migrations");
        let mut migrations = Vec::from_iter(std::fs::read_dir(folder).unwrap().flatten());
        migrations.sort_by_key(|entry| entry.path());
        for migration in &migrations[..format] {
            let sql = std::fs::read_to_string(migration.path()).unwrap();
            statements.push(sql.replace("SELECT setval", "SELECT '', setval"));
        }
        let url = format!("sqlite:{}", file.display());
        let tables = "SELECT name FROM sqlite_schema WHERE type = 'table'";
        for table in run_sql(&url, tables).await {
            let columns =
                format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')");
            let values = run_sql(&url, &columns).await.join(" || ',' || ");
            let rows =
                format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}");
            statements.push(format!("DELETE FROM {table}"));
            statements.extend(run_sql(&url, &rows).await);
        }
        store.sql(&statements.join(";\n")).await;
        store
    }

    pub fn setup(&self) -> Setup {
        Setup::new()
            .set("store.url", &self.url)
            .set("store.secret", "the secret of the store")
    }

    /// Makes each write of the audit fail as it would on a full disk, or work again.
    pub async fn set_full(&self, is_full: bool) {
        let statements = match (is_full, self.url.starts_with("sqlite")) {
            (true, true) => {
                "CREATE TRIGGER is_full BEFORE UPDATE ON audit_counter \
                 BEGIN SELECT RAISE(FAIL, 'the disk is full'); END"
            }
            (false, true) => "DROP TRIGGER is_full",
            (true, false) => {
                "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS \
                 'BEGIN RAISE ''the disk is full''; END'; \
                 CREATE TRIGGER is_full BEFORE INSERT ON audit EXECUTE FUNCTION fail()"
            }
            (false, false) => "DROP FUNCTION fail CASCADE",
        };
        self.sql(statements).await;
    }

    /// As `run_sql`.
    pub async fn sql(&self, statements: &str) -> Vec<String> {
        run_sql(&self.direct_url, statements).await
    }
}
