//! What was last accepted of each upstream's definitions. Each row is encrypted whole.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AuditRow, Statement, Store, StoreError, id_of};

/// Gateways with no settings file share this space. They use it only to audit changes.
const NO_SPACE: &str = "-";

impl Store {
    /// Returns the version of each upstream's row.
    pub async fn definition_versions(&self) -> Result<HashMap<String, i64>, StoreError> {
        let reading = Statement::new("SELECT upstream, version FROM definitions WHERE space = $1");
        let rows = self
            .run(reading.bind(self.space().unwrap_or(NO_SPACE)))
            .await?;
        rows.iter()
            .map(|row| Ok((row.text(0)?, row.number(1)?)))
            .collect()
    }

    /// Returns an upstream's row, after its version.
    pub async fn read_definitions<T: DeserializeOwned>(
        &self,
        upstream: &str,
    ) -> Result<Option<(i64, T)>, StoreError> {
        let sql = "SELECT version, content FROM definitions WHERE space = $1 AND upstream = $2";
        let Some(row) = self.run(self.of_upstream(sql, upstream)).await?.pop() else {
            return Ok(None);
        };
        let content = self
            .cipher()
            .await?
            .open(&row.text(1)?, &binding(upstream))?;
        Ok(Some((row.number(0)?, content)))
    }

    /// Writes the version after `old_version`, which is 0 for a first one, together with its record
    /// in the audit. It fails, and changes nothing, if another change has come first.
    pub async fn write_definitions(
        &self,
        upstream: &str,
        old_version: i64,
        content: &impl Serialize,
        record: Option<&AuditRow>,
    ) -> Result<(), StoreError> {
        let sealed = self.cipher().await?.seal(content, &binding(upstream))?;
        // A version of NULL fails the whole transaction.
        let sql = "INSERT INTO definitions (space, upstream, version, content) \
                   VALUES ($1, $2, $3, $4) ON CONFLICT (space, upstream) DO UPDATE \
                   SET content = excluded.content, version = \
                   CASE WHEN definitions.version + 1 = excluded.version THEN excluded.version END";
        let writing = self.of_upstream(sql, upstream).bind(old_version + 1);
        let mut statements = vec![writing.bind(&sealed)];
        statements.extend(
            record
                .into_iter()
                .flat_map(|row| self.audit_statements(&[row])),
        );
        self.run_all(statements).await.map(drop)
    }

    fn of_upstream(&self, sql: &str, upstream: &str) -> Statement {
        let space = self.space().unwrap_or(NO_SPACE);
        Statement::new(sql).bind(space).bind(upstream)
    }
}

fn binding(upstream: &str) -> String {
    id_of(&["definitions", upstream])
}
