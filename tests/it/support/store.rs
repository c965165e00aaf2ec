//! A fresh store for one test: a file, or a database on the server that `TEST_POSTGRES_URL` names.

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use super::Setup;

pub struct TestStore {
    pub url: String,
    _folder: TempDir,
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

impl TestStore {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let url = match std::env::var("TEST_POSTGRES_URL") {
            Ok(server) => {
                let name = format!("test_{}", rand::random::<u64>());
                let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
                create
                    .execute(&mut connect(&format!("{server}/postgres")).await)
                    .await
                    .unwrap();
                format!("{server}/{name}")
            }
            Err(_) => format!("sqlite:{}/store.db", folder.path().display()),
        };
        Self {
            url,
            _folder: folder,
        }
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
                 CREATE TRIGGER is_full BEFORE UPDATE ON audit_counter EXECUTE FUNCTION fail()"
            }
            (false, false) => "DROP FUNCTION fail CASCADE",
        };
        let mut connection = connect(&self.url).await;
        sqlx::raw_sql(statements)
            .execute(&mut connection)
            .await
            .unwrap();
    }

    /// Runs a statement, and gives the text in the first column of each row.
    pub async fn sql(&self, statement: &str) -> Vec<String> {
        let mut connection = connect(&self.url).await;
        let query = sqlx::query_scalar(AssertSqlSafe(statement.to_owned()));
        let rows = query.fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    }
}
