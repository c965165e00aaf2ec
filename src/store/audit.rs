//! Writes the audit's rows, and deletes old ones.

use sqlx::AssertSqlSafe;

use super::{Store, StoreError};

/// A statement takes a power of two of rows, up to this, so that few statements need preparing.
const MAX_ROWS_IN_A_STATEMENT: usize = 32;
const COLUMNS: usize = 8;

/// Names a row, and gives its place in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditKey {
    /// In microseconds since 1970.
    pub began: i64,
    pub id: i64,
}

/// A record, with the parts by which it is searched for. No text may hold a NUL.
pub struct AuditRow {
    pub key: AuditKey,
    pub caller: String,
    pub tool: String,
    pub outcome: &'static str,
    pub micros: i64,
    pub record: String,
}

impl Store {
    /// Commits all these rows or none. Each replaces any of its key, so a retry does no harm.
    pub async fn write_audit(&self, rows: &[&AuditRow]) -> Result<(), StoreError> {
        self.with_pool(async |pool| {
            self.check_file_is_in_place()?;
            let mut transaction = pool.begin().await?;
            let count = rows.len() as i64;
            let counting = "UPDATE audit_counter SET latest = latest + $1 RETURNING latest";
            let counting = sqlx::query_scalar(counting).bind(count);
            let latest: i64 = counting.fetch_one(&mut *transaction).await?;
            let mut change_numbers = latest - count + 1..;
            let mut rest = rows;
            while let Some(power) = rest.len().min(MAX_ROWS_IN_A_STATEMENT).checked_ilog2() {
                let (chunk, later) = rest.split_at(1 << power);
                let mut query = sqlx::query(AssertSqlSafe(upsert(chunk.len())));
                for (row, change_number) in chunk.iter().zip(&mut change_numbers) {
                    query = query
                        .bind(change_number)
                        .bind(row.key.began)
                        .bind(row.key.id)
                        .bind(&row.caller)
                        .bind(&row.tool)
                        .bind(row.outcome)
                        .bind(row.micros)
                        .bind(&row.record);
                }
                query.execute(&mut *transaction).await?;
                rest = later;
            }
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Deletes up to `limit` of the rows that began before this time, and says how many.
    pub async fn prune_audit(&self, before: i64, limit: i64) -> Result<u64, StoreError> {
        self.with_pool(async |pool| {
            let done = sqlx::query(
                "DELETE FROM audit WHERE change_number IN \
                 (SELECT change_number FROM audit WHERE began < $1 ORDER BY began LIMIT $2)",
            )
            .bind(before)
            .bind(limit)
            .execute(pool)
            .await?;
            Ok(done.rows_affected())
        })
        .await
    }
}

fn upsert(rows: usize) -> String {
    let places = |row: usize| {
        let places = (1..=COLUMNS).map(|column| format!("${}", row * COLUMNS + column));
        format!("({})", places.collect::<Vec<_>>().join(","))
    };
    format!(
        "INSERT INTO audit (change_number, began, id, caller, tool, outcome, micros, record) \
         VALUES {} ON CONFLICT (began, id) DO UPDATE SET change_number = excluded.change_number, \
         outcome = excluded.outcome, micros = excluded.micros, record = excluded.record",
        (0..rows).map(places).collect::<Vec<_>>().join(",")
    )
}
