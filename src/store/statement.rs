//! One SQL statement with its values, and a row of its result, in either database.

use sqlx::Row as _;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;

use super::StoreError;

/// SQL in which `$1`, `$2` and so on stand for the values. It has no other `$`.
pub struct Statement {
    pub sql: String,
    pub values: Vec<Value>,
}

/// The store keeps only whole numbers and texts.
pub enum Value {
    Number(i64),
    Text(String),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            values: Vec::new(),
        }
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// The statement for PostgreSQL, with each value written as a constant.
    pub fn with_constants(&self) -> Result<String, StoreError> {
        let mut pieces = self.sql.split('$');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
            let value = number.and_then(|number| self.values.get(number.checked_sub(1)?));
            let value = value.ok_or_else(|| StoreError("a statement lacks a value".into()))?;
            sql += &value.as_constant()?;
            sql += rest;
        }
        Ok(sql)
    }
}

impl Value {
    fn as_constant(&self) -> Result<String, StoreError> {
        match self {
            // Without the brackets, a negative number after a minus would start a comment.
            Self::Number(number) => Ok(format!("({number})")),
            Self::Text(text) if text.contains('\0') => {
                Err(StoreError("PostgreSQL takes no NUL in a text".into()))
            }
            // The `E` form reads the same under every setting of the server. The connection's
            // encoding is always UTF-8, in which no other character holds one of these two bytes.
            Self::Text(text) => Ok(format!(
                "E'{}'",
                text.replace('\\', r"\\").replace('\'', "''")
            )),
        }
    }
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    /// The `BIGINT` in a column.
    pub fn number(&self, column: usize) -> Result<i64, StoreError> {
        match self {
            Self::Sqlite(row) => Ok(row.try_get(column)?),
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }

    /// The `TEXT` in a column.
    pub fn text(&self, column: usize) -> Result<String, StoreError> {
        match self {
            Self::Sqlite(row) => Ok(row.try_get(column)?),
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads an `E'…'` constant as PostgreSQL does, and gives it with what follows it.
    fn read_constant(sql: &str) -> (String, String) {
        let mut letters = sql.strip_prefix("E'").unwrap().chars().peekable();
        let mut text = String::new();
        loop {
            match letters.next().unwrap() {
                '\\' => text.push(letters.next_if_eq(&'\\').unwrap()),
                '\'' if letters.next_if_eq(&'\'').is_none() => return (text, letters.collect()),
                letter => text.push(letter),
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_text_never_leaves_its_constant(text in r"['\\$12;é\n-]{0,12}") {
            let sql = Statement::new("$1 -$2").bind(&text).bind(-1).with_constants().unwrap();
            prop_assert_eq!(read_constant(&sql), (text, " -(-1)".into()));
        }
    }

    #[test]
    fn a_nul_and_a_missing_value_are_refused() {
        assert!(Statement::new("$1").bind("\0").with_constants().is_err());
        assert!(Statement::new("$2").bind(1).with_constants().is_err());
    }
}
