//! Reads the audit's rows. No function here creates the store.

use super::audit_query::Conditions;
use super::{
    AuditColumn, AuditKey, AuditName, AuditQuery, AuditSum, AuditTotals, AuditUsage, FoundRow,
    Order, Row, Statement, Store, StoreError,
};
use crate::settings::StorePlace;

/// Callers can invent any number of tool names, so names are read in pages of this many. Each name
/// was cut to a few hundred bytes before it was written.
const NAMES_PER_PAGE: usize = 1000;
/// A record has its `name` within this many characters.
const NAME_IS_WITHIN: usize = 3000;
/// Some events have no name, so a person's is looked for in this many of their latest records.
const RECORDS_WITH_A_NAME: usize = 20;

impl Store {
    /// The first `limit` rows in this order.
    pub async fn search_audit(
        &self,
        query: &AuditQuery,
        mut order: Order<'_>,
        limit: usize,
    ) -> Result<Vec<FoundRow>, StoreError> {
        let mut found = Vec::new();
        loop {
            let candidates = self.candidates(query, order, limit).await?;
            let last = candidates.last().map(|row| row.key);
            let is_the_end = candidates.len() < limit;
            let matching = candidates.into_iter();
            found.extend(matching.filter(|row| query.allows_record(&row.record)));
            order = match order {
                _ if is_the_end || found.len() >= limit => break,
                Order::OldestFirst(_) => Order::OldestFirst(last),
                Order::NewestFirst(_) => Order::NewestFirst(last),
                Order::ByChange(_) => break,
            };
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Returns when the row began that lies `count` rows before this time, if there are so many.
    pub async fn audit_time_before(
        &self,
        time: i64,
        count: usize,
    ) -> Result<Option<i64>, StoreError> {
        let sql = format!(
            "SELECT began FROM audit WHERE began < {time} ORDER BY began DESC LIMIT 1 OFFSET {count}"
        );
        let row = self.select(sql, &[]).await?.pop();
        row.map(|row| row.number(0)).transpose()
    }

    async fn candidates(
        &self,
        query: &AuditQuery,
        order: Order<'_>,
        limit: usize,
    ) -> Result<Vec<FoundRow>, StoreError> {
        let mut conditions = Conditions::of(query);
        let beyond = |side: &str, key: Option<AuditKey>| {
            key.map(|AuditKey { began, id }| format!("(began, id) {side} ({began}, {id})"))
        };
        let (start, order) = match order {
            Order::OldestFirst(key) => (beyond(">", key), "began, id"),
            Order::NewestFirst(key) => (beyond("<", key), "began DESC, id DESC"),
            Order::ByChange(numbers) => {
                let numbers: Vec<_> = numbers.iter().map(i64::to_string).collect();
                let among = format!("change_number IN ({})", numbers.join(","));
                (Some(among), "change_number")
            }
        };
        conditions.all.extend(start);
        let sql = format!(
            "SELECT began, id, change_number, outcome, record FROM audit WHERE {} \
             ORDER BY {order} LIMIT {limit}",
            conditions.clause()
        );
        let found = |row: &Row| {
            let key = AuditKey {
                began: row.number(0)?,
                id: row.number(1)?,
            };
            Ok(FoundRow {
                key,
                change_number: row.number(2)?,
                outcome: row.text(3)?,
                record: row.text(4)?,
            })
        };
        let rows = self.select(sql, &conditions.texts).await?;
        rows.iter().map(found).collect()
    }

    /// Adds up the tool calls that match, in steps of `step` microseconds. Only the `max_names`
    /// busiest callers and tools are returned.
    pub async fn sum_audit(
        &self,
        query: &AuditQuery,
        step: i64,
        max_names: usize,
    ) -> Result<AuditTotals, StoreError> {
        let conditions = Conditions::of(query);
        let sums = "CAST(SUM(calls) AS BIGINT), CAST(SUM(errors) AS BIGINT), \
                    CAST(SUM(micros) AS BIGINT)";
        let busiest = |column: &str| {
            format!(
                "SELECT * FROM (SELECT '{column}', 0, {column}, {sums} FROM parts \
                 GROUP BY {column} ORDER BY 4 DESC, 3 LIMIT {max_names}) AS busiest"
            )
        };
        let sql = format!(
            "WITH parts (step_start, caller, tool, calls, errors, micros) AS \
             (SELECT began / {step} * {step}, caller, tool, COUNT(*), \
             COUNT(*) FILTER (WHERE outcome NOT IN ('ok', 'input_required')), SUM(micros) \
             FROM audit WHERE {} AND tool <> '' GROUP BY 1, 2, 3) \
             SELECT 'step', step_start, '', {sums} FROM parts GROUP BY step_start \
             UNION ALL {} UNION ALL {}",
            conditions.clause(),
            busiest("caller"),
            busiest("tool")
        );
        let mut totals = AuditTotals::default();
        for row in self.select(sql, &conditions.texts).await? {
            let sum = AuditSum {
                calls: row.number(3)?,
                errors: row.number(4)?,
                micros: row.number(5)?,
            };
            match row.text(0)?.as_str() {
                "caller" => totals.by_caller.insert(row.text(2)?, sum),
                "tool" => totals.by_tool.insert(row.text(2)?, sum),
                _ => totals.by_step.insert(row.number(1)?, sum),
            };
        }
        Ok(totals)
    }

    /// Adds up the calls of one name each, and the bytes that they sent and got. Only the `limit`
    /// busiest names are returned. A call of a tool that does not exist counts for no tool.
    pub async fn audit_usage(
        &self,
        query: &AuditQuery,
        column: AuditColumn,
        limit: usize,
    ) -> Result<Vec<AuditUsage>, StoreError> {
        let bytes = |field: &str| match self.settings.place {
            StorePlace::Postgres(_) => {
                format!("CAST(substring(record from ',\"{field}\":([0-9]{{1,15}}),') AS BIGINT)")
            }
            _ => format!("record ->> '{field}'"),
        };
        let sum = |field: &str| format!("CAST(COALESCE(SUM({}), 0) AS BIGINT)", bytes(field));
        let known_tools = match column {
            AuditColumn::Tool => "AND outcome <> 'unknown_tool'",
            AuditColumn::Caller => "",
        };
        let conditions = Conditions::of(query);
        let sql = format!(
            "SELECT {}, COUNT(*), COUNT(*) FILTER (WHERE outcome NOT IN ('ok', 'input_required')), \
             {}, {} FROM audit WHERE {} AND tool <> '' AND outcome <> 'host_refused' {known_tools} \
             GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}",
            column.name(),
            sum("arguments_bytes"),
            sum("result_bytes"),
            conditions.clause()
        );
        let usage = |row: &Row| {
            Ok(AuditUsage {
                name: row.text(0)?,
                calls: row.number(1)?,
                errors: row.number(2)?,
                arguments_bytes: row.number(3)?,
                result_bytes: row.number(4)?,
            })
        };
        let rows = self.select(sql, &conditions.texts).await?;
        rows.iter().map(usage).collect()
    }

    /// Returns the first `limit` distinct names in a column for which `is_wanted` holds. A person
    /// comes with what their latest records call them. The query steps through the index.
    pub async fn audit_names(
        &self,
        column: AuditColumn,
        is_wanted: impl Fn(&AuditName) -> bool,
        limit: usize,
    ) -> Result<Vec<AuditName>, StoreError> {
        let column = column.name();
        let sql = format!(
            "WITH RECURSIVE names (name, place) AS (SELECT CAST($1 AS TEXT), 0 UNION ALL \
             SELECT (SELECT MIN({column}) FROM audit WHERE {column} > name), place + 1 \
             FROM names WHERE name IS NOT NULL AND place < {NAMES_PER_PAGE}) \
             SELECT name, COALESCE((SELECT start FROM (SELECT began, \
             substr(record, 1, {NAME_IS_WITHIN}) AS start FROM audit WHERE name LIKE 'oauth:%' \
             AND caller = name ORDER BY began DESC LIMIT {RECORDS_WITH_A_NAME}) AS latest \
             WHERE start LIKE '%,\"name\":%,\"id\":\"%' ORDER BY began DESC LIMIT 1), '') \
             FROM names WHERE place > 0 AND name IS NOT NULL ORDER BY place"
        );
        let mut wanted = Vec::new();
        let mut last_name = String::new();
        loop {
            let page = self.select(sql.clone(), &[&last_name]).await?;
            for row in &page {
                last_name = row.text(0)?;
                let name = AuditName::of(&last_name, &row.text(1)?);
                if wanted.len() < limit && is_wanted(&name) {
                    wanted.push(name);
                }
            }
            if page.len() < NAMES_PER_PAGE || wanted.len() == limit {
                return Ok(wanted);
            }
        }
    }

    /// The highest change number that a row has, or 0.
    pub async fn latest_audit_change(&self) -> Result<i64, StoreError> {
        let sql = "SELECT COALESCE(MAX(change_number), 0) FROM audit";
        let row = self.select(sql.into(), &[]).await?.pop();
        row.map_or(Ok(0), |row| row.number(0))
    }

    /// The first `limit` change numbers above `after`. In PostgreSQL, a lower number may be
    /// committed after a higher one, by at most the store's time limit.
    pub async fn audit_changes(&self, after: i64, limit: usize) -> Result<Vec<i64>, StoreError> {
        let sql = format!(
            "SELECT change_number FROM audit WHERE change_number > {after} \
             ORDER BY change_number LIMIT {limit}"
        );
        let rows = self.select(sql, &[]).await?;
        rows.iter().map(|row| row.number(0)).collect()
    }

    async fn select(&self, sql: String, texts: &[&str]) -> Result<Vec<Row>, StoreError> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let values = texts.iter().map(|&text| text.into()).collect();
        self.run(Statement { sql, values }).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{self, StorePlace};
    use crate::store::AuditRow;

    #[tokio::test]
    async fn searches_keep_a_bounded_number_of_invented_tool_names() {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = settings::Store::default();
        settings.place = StorePlace::File(folder.path().join("store.db"));
        let store = Store::new(&settings, None);
        let row = |id: i64| AuditRow {
            key: AuditKey { began: 1, id },
            caller: "key:ana".into(),
            tool: format!("tool{:04}", id.min(2499)),
            outcome: "unknown_tool",
            micros: 1,
            record: "{}".into(),
        };
        let rows: Vec<_> = (0..2510).map(row).collect();
        store.write_audit(&Vec::from_iter(&rows)).await.unwrap();

        let first = store.audit_names(AuditColumn::Tool, |_| true, 2).await;
        let ids = |names: Vec<AuditName>| Vec::from_iter(names.into_iter().map(|it| it.id));
        assert_eq!(ids(first.unwrap()), ["tool0000", "tool0001"]);
        let rare = store.audit_names(AuditColumn::Tool, |name| name.id.ends_with("000"), 9);
        assert_eq!(
            ids(rare.await.unwrap()),
            ["tool0000", "tool1000", "tool2000"]
        );

        let totals = store.sum_audit(&Default::default(), 60, 2).await.unwrap();
        assert!(totals.by_tool.keys().eq(["tool0000", "tool2499"]));
        assert_eq!(totals.by_caller["key:ana"].errors, 2510);
        assert_eq!(totals.by_step[&0].calls, 2510);
    }
}
