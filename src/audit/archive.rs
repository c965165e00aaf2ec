//! The places in which records can be looked for.

use std::collections::HashMap;
use std::sync::Arc;

use super::Entry;
use crate::store::{
    AuditColumn, AuditKey, AuditName, AuditQuery, AuditRow, AuditTotals, Order, Store, StoreError,
};
use crate::telemetry::recent_calls;

pub enum Archive {
    Stored(Arc<Store>),
    /// The latest calls of this process, newest first.
    Recent(Vec<AuditRow>),
}

impl Archive {
    /// The calls that this process remembers, for use while the audit is off.
    pub fn recent() -> Self {
        let entries = recent_calls().into_iter().map(Entry::of_recent);
        let mut rows: Vec<_> = entries.map(|entry| entry.to_row()).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.key));
        Self::Recent(rows)
    }

    /// Returns up to `limit` of the names in a column for which `is_wanted` holds. Some may repeat.
    pub(super) async fn names(
        &self,
        column: AuditColumn,
        is_wanted: impl Fn(&AuditName) -> bool,
        limit: usize,
    ) -> Result<Vec<AuditName>, StoreError> {
        let name = |row: &AuditRow| match column {
            AuditColumn::Caller => AuditName::of(&row.caller, &row.record),
            AuditColumn::Tool => AuditName::of(&row.tool, ""),
        };
        match self {
            Self::Stored(store) => store.audit_names(column, is_wanted, limit).await,
            Self::Recent(rows) => {
                let wanted = rows.iter().map(name).filter(|name| is_wanted(name));
                Ok(wanted.take(limit).collect())
            }
        }
    }

    /// Returns what each person who has a record is called, by their id.
    pub async fn people(&self, limit: usize) -> Result<HashMap<String, String>, StoreError> {
        let has_a_name = |name: &AuditName| name.person.is_some();
        let names = self.names(AuditColumn::Caller, has_a_name, limit).await?;
        let people = names.into_iter().filter_map(|it| Some((it.id, it.person?)));
        Ok(people.collect())
    }

    /// Returns when the record began that lies `count` records before this time, if there is one.
    pub(super) async fn time_before(
        &self,
        time: i64,
        count: usize,
    ) -> Result<Option<i64>, StoreError> {
        match self {
            Self::Stored(store) => store.audit_time_before(time, count).await,
            Self::Recent(_) => Ok(None),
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

    /// Adds up the tool calls that match, in steps of `step` microseconds. Callers and tools that
    /// are not among the `max_names` busiest may be left out.
    pub(super) async fn totals(
        &self,
        query: &AuditQuery,
        step: i64,
        max_names: usize,
    ) -> Result<AuditTotals, StoreError> {
        let rows = match self {
            Self::Stored(store) => return store.sum_audit(query, step, max_names).await,
            Self::Recent(rows) => rows,
        };
        let mut totals = AuditTotals::default();
        for row in matching(rows, query) {
            let step_start = row.key.began / step * step;
            for sum in [
                totals.by_step.entry(step_start).or_default(),
                totals.by_caller.entry(row.caller.clone()).or_default(),
                totals.by_tool.entry(row.tool.clone()).or_default(),
            ] {
                sum.calls += 1;
                sum.errors += i64::from(row.outcome != "ok");
                sum.micros += row.micros;
            }
        }
        Ok(totals)
    }
}

fn matching<'a>(rows: &'a [AuditRow], query: &AuditQuery) -> impl Iterator<Item = &'a AuditRow> {
    let allows = |names: &Option<Vec<String>>, name: &String| {
        names.as_ref().is_none_or(|names| names.contains(name))
    };
    rows.iter().filter(move |row| {
        row.key.began >= query.since.unwrap_or_default()
            && query.until.is_none_or(|until| row.key.began < until)
            && query.allows_record(&row.record)
            && query.allows_outcome(row.outcome)
            && allows(&query.callers, &row.caller)
            && allows(&query.tools, &row.tool)
    })
}
