//! Reads the audit's rows. None of this makes a store where there is none.

use super::{AuditKey, Row, Statement, Store, StoreError};

/// As a query's outcome, this stands for every one but `ok`.
pub const FAILED: &str = "failed";

/// Which rows are wanted. `None` allows any.
#[derive(Clone, Default)]
pub struct AuditQuery {
    pub callers: Option<Vec<String>>,
    pub tools: Option<Vec<String>>,
    pub outcome: Option<String>,
    /// In microseconds since 1970.
    pub since: Option<i64>,
}

impl AuditQuery {
    /// Whether it wants rows of this outcome.
    pub fn allows_outcome(&self, outcome: &str) -> bool {
        match self.outcome.as_deref() {
            Some(FAILED) => outcome != "ok",
            wanted => wanted.is_none_or(|wanted| wanted == outcome),
        }
    }
}

/// How rows are ordered, and the place after which they start.
#[derive(Clone, Copy)]
pub enum Order<'a> {
    OldestFirst(Option<AuditKey>),
    NewestFirst(Option<AuditKey>),
    /// Only those that have these change numbers, in their order.
    ByChange(&'a [i64]),
}

/// A column of names.
#[derive(Clone, Copy)]
pub enum AuditColumn {
    Caller,
    Tool,
}

/// A row that was found.
pub struct FoundRow {
    pub key: AuditKey,
    pub change_number: i64,
    pub outcome: String,
    pub record: String,
}

/// One caller's calls of one tool, within one step of time.
pub struct AuditGroup {
    /// When the step starts, in microseconds since 1970.
    pub start: i64,
    pub caller: String,
    pub tool: String,
    pub calls: i64,
    pub errors: i64,
    pub micros: i64,
}

/// A `WHERE` clause. Numbers are written into it, and texts are bound.
#[derive(Default)]
struct Conditions<'a> {
    all: Vec<String>,
    texts: Vec<&'a str>,
}

impl<'a> Conditions<'a> {
    fn of(query: &'a AuditQuery) -> Self {
        let mut conditions = Self::default();
        for (column, names) in [("caller", &query.callers), ("tool", &query.tools)] {
            if let Some(names) = names {
                conditions.one_of(column, names);
            }
        }
        match &query.outcome {
            Some(ok) if ok == "ok" => conditions.all.push("outcome = 'ok'".into()),
            Some(outcome) => {
                // The index of failures is used only by a query that repeats its condition.
                conditions.all.push("outcome <> 'ok'".into());
                if outcome != FAILED {
                    conditions.one_of("outcome", std::slice::from_ref(outcome));
                }
            }
            None => {}
        }
        let since = query.since.unwrap_or_default();
        conditions.all.push(format!("began >= {since}"));
        conditions
    }

    fn one_of(&mut self, column: &str, texts: &'a [String]) {
        let mut places = Vec::new();
        for text in texts {
            self.texts.push(text);
            places.push(format!("${}", self.texts.len()));
        }
        self.all.push(match places.as_slice() {
            [] => "1 = 0".into(),
            _ => format!("{column} IN ({})", places.join(",")),
        });
    }

    fn clause(&self) -> String {
        self.all.join(" AND ")
    }
}

impl Store {
    /// The first `limit` rows in this order.
    pub async fn search_audit(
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

    /// The tool calls that match, added up in steps of this many microseconds.
    pub async fn sum_audit(
        &self,
        query: &AuditQuery,
        step: i64,
    ) -> Result<Vec<AuditGroup>, StoreError> {
        let conditions = Conditions::of(query);
        let sql = format!(
            "SELECT began / {step} * {step}, caller, tool, COUNT(*), \
             COUNT(*) FILTER (WHERE outcome NOT IN ('ok', 'input_required')), \
             CAST(SUM(micros) AS BIGINT) FROM audit WHERE {} AND tool <> '' GROUP BY 1, 2, 3",
            conditions.clause()
        );
        let group = |row: &Row| {
            Ok(AuditGroup {
                start: row.number(0)?,
                caller: row.text(1)?,
                tool: row.text(2)?,
                calls: row.number(3)?,
                errors: row.number(4)?,
                micros: row.number(5)?,
            })
        };
        let rows = self.select(sql, &conditions.texts).await?;
        rows.iter().map(group).collect()
    }

    /// Each different name in a column. It steps through the index, and reads one row for each.
    pub async fn audit_names(&self, column: AuditColumn) -> Result<Vec<String>, StoreError> {
        let column = match column {
            AuditColumn::Caller => "caller",
            AuditColumn::Tool => "tool",
        };
        let sql = format!(
            "WITH RECURSIVE names (name) AS (SELECT CAST('' AS TEXT) UNION ALL \
             SELECT (SELECT MIN({column}) FROM audit WHERE {column} > name) \
             FROM names WHERE name IS NOT NULL) SELECT name FROM names WHERE name <> ''"
        );
        let rows = self.select(sql, &[]).await?;
        rows.iter().map(|row| row.text(0)).collect()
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
