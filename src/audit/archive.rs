//! The places in which records can be looked for.

use std::sync::Arc;

use super::Entry;
use crate::store::{
    AuditColumn, AuditGroup, AuditKey, AuditQuery, AuditRow, Order, Store, StoreError,
};
use crate::telemetry::recent_calls;

/// Where records are.
pub enum Archive {
    Stored(Arc<Store>),
    /// The latest calls of this process, newest first.
    Recent(Vec<AuditRow>),
}

impl Archive {
    /// What there is with the audit off.
    pub fn recent() -> Self {
        let entries = recent_calls().into_iter().map(Entry::of_recent);
        let mut rows: Vec<_> = entries.map(|entry| entry.to_row()).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.key));
        Self::Recent(rows)
    }

    /// Each name in a column, perhaps more than once.
    pub(super) async fn names(&self, column: AuditColumn) -> Result<Vec<String>, StoreError> {
        let name = |row: &AuditRow| match column {
            AuditColumn::Caller => row.caller.clone(),
            AuditColumn::Tool => row.tool.clone(),
        };
        match self {
            Self::Stored(store) => store.audit_names(column).await,
            Self::Recent(rows) => Ok(rows.iter().map(name).collect()),
        }
    }

    /// The keys and records of the newest rows that match.
    pub(super) async fn newest(
        &self,
        query: &AuditQuery,
        before: Option<AuditKey>,
        limit: usize,
    ) -> Result<Vec<(AuditKey, String)>, StoreError> {
        match self {
            Self::Stored(store) => {
                let rows = store.search_audit(query, Order::NewestFirst(before), limit);
                let rows = rows.await?.into_iter();
                Ok(rows.map(|row| (row.key, row.record)).collect())
            }
            Self::Recent(rows) => {
                let is_earlier = |row: &&AuditRow| before.is_none_or(|before| row.key < before);
                let rows = matching(rows, query).filter(is_earlier).take(limit);
                Ok(rows.map(|row| (row.key, row.record.clone())).collect())
            }
        }
    }

    /// The tool calls that match, in steps of this many microseconds.
    pub(super) async fn sums(
        &self,
        query: &AuditQuery,
        step: i64,
    ) -> Result<Vec<AuditGroup>, StoreError> {
        let alone = |row: &AuditRow| AuditGroup {
            start: row.key.began / step * step,
            caller: row.caller.clone(),
            tool: row.tool.clone(),
            calls: 1,
            errors: (row.outcome != "ok").into(),
            micros: row.micros,
        };
        match self {
            Self::Stored(store) => store.sum_audit(query, step).await,
            Self::Recent(rows) => Ok(matching(rows, query).map(alone).collect()),
        }
    }
}

fn matching<'a>(rows: &'a [AuditRow], query: &AuditQuery) -> impl Iterator<Item = &'a AuditRow> {
    let allows = |names: &Option<Vec<String>>, name: &String| {
        names.as_ref().is_none_or(|names| names.contains(name))
    };
    rows.iter().filter(move |row| {
        row.key.began >= query.since.unwrap_or_default()
            && query.allows_outcome(row.outcome)
            && allows(&query.callers, &row.caller)
            && allows(&query.tools, &row.tool)
    })
}
