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

    /// Runs a statement, and gives the text in the first column of each row.
    pub async fn sql(&self, statement: &str) -> Vec<String> {
        let mut connection = connect(&self.url).await;
        let query = sqlx::query_scalar(AssertSqlSafe(statement.to_owned()));
        let rows = query.fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    }
}
