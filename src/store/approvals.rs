//! The calls that wait for approval. Their arguments are encrypted, and so is who has asked.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AuditRow, Row, Statement, Store, StoreError, id_of, now_millis};

const COLUMNS: &str = "id, state, version, content, created_at, expires_at";
/// A request that is over stays this long, for the copies of its call that still wait for it.
const LINGER_MILLIS: i64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
pub enum ApprovalState {
    /// It waits for approvers, or for its call to come back.
    Open,
    Rejected,
    Used,
}

impl ApprovalState {
    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Rejected => "rejected",
            Self::Used => "used",
        }
    }
}

/// One request, without its arguments.
pub struct ApprovalRow<T> {
    pub id: String,
    pub state: ApprovalState,
    pub version: i64,
    pub content: T,
    pub created_at: i64,
    pub expires_at: i64,
}

/// A request that is to be added.
pub struct NewApproval<'a, T> {
    pub row: &'a ApprovalRow<T>,
    pub caller: &'a str,
    pub digest: &'a str,
    pub place: i64,
    pub arguments: &'a str,
}

impl Store {
    /// Deletes the caller's requests that have expired, and returns the places of their open ones.
    pub async fn approval_places(&self, caller: &str) -> Result<Vec<i64>, StoreError> {
        let pruning = "DELETE FROM approvals WHERE space = $1 AND caller = $2 AND expires_at <= $3";
        self.run(self.about(pruning, caller)?.bind(now_millis()))
            .await?;
        let sql = "SELECT place FROM approvals WHERE space = $1 AND caller = $2 AND place >= 0";
        let rows = self.run(self.about(sql, caller)?).await?;
        rows.iter().map(|row| row.number(0)).collect()
    }

    pub async fn prune_approvals(&self) -> Result<(), StoreError> {
        let pruning = Statement::new("DELETE FROM approvals WHERE expires_at <= $1");
        self.run(pruning.bind(now_millis())).await.map(drop)
    }

    /// Adds a request and returns true, unless another has its digest or its place.
    pub async fn add_approval<T: Serialize>(
        &self,
        new: &NewApproval<'_, T>,
    ) -> Result<bool, StoreError> {
        let row = new.row;
        let cipher = self.cipher().await?;
        let sql = "INSERT INTO approvals (space, id, caller, digest, place, state, version, content, \
                   arguments, created_at, expires_at) \
                   VALUES ($1, $2, $3, $4, $5, 'open', $6, $7, $8, $9, $10) \
                   ON CONFLICT DO NOTHING RETURNING id";
        let adding = self
            .about(sql, &row.id)?
            .bind(new.caller)
            .bind(new.digest)
            .bind(new.place)
            .bind(row.version)
            .bind(&cipher.seal(&row.content, &binding("content", &row.id))?)
            .bind(&cipher.seal(&new.arguments, &binding("arguments", &row.id))?)
            .bind(row.created_at)
            .bind(row.expires_at);
        Ok(!self.run(adding).await?.is_empty())
    }

    /// Returns the request with this id, unless it has expired.
    pub async fn read_approval<T: DeserializeOwned>(
        &self,
        id: &str,
    ) -> Result<Option<ApprovalRow<T>>, StoreError> {
        Ok(self.approvals_where("id = $2", id).await?.pop())
    }

    /// Returns the request that a call with this digest takes up.
    pub async fn find_approval<T: DeserializeOwned>(
        &self,
        digest: &str,
    ) -> Result<Option<ApprovalRow<T>>, StoreError> {
        Ok(self.approvals_where("digest = $2", digest).await?.pop())
    }

    /// Returns the open requests. Every caller's first comes before anyone's second.
    pub async fn open_approvals<T: DeserializeOwned>(
        &self,
    ) -> Result<Vec<ApprovalRow<T>>, StoreError> {
        self.approvals_where("state = $2", ApprovalState::Open.name())
            .await
    }

    async fn approvals_where<T: DeserializeOwned>(
        &self,
        condition: &str,
        value: &str,
    ) -> Result<Vec<ApprovalRow<T>>, StoreError> {
        let sql = format!(
            "SELECT {COLUMNS} FROM approvals WHERE space = $1 AND {condition} AND expires_at > $3 \
             ORDER BY place, created_at"
        );
        let cipher = self.cipher().await?;
        let read = |row: &Row| {
            let id = row.text(0)?;
            let state = match row.text(1)?.as_str() {
                "open" => ApprovalState::Open,
                "rejected" => ApprovalState::Rejected,
                _ => ApprovalState::Used,
            };
            Ok(ApprovalRow {
                state,
                version: row.number(2)?,
                content: cipher.open(&row.text(3)?, &binding("content", &id))?,
                created_at: row.number(4)?,
                expires_at: row.number(5)?,
                id,
            })
        };
        let rows = self
            .run(self.about(&sql, value)?.bind(now_millis()))
            .await?;
        rows.iter().map(read).collect()
    }

    /// Returns the arguments of a request that is open.
    pub async fn approval_arguments(&self, id: &str) -> Result<Option<String>, StoreError> {
        let sql = "SELECT arguments FROM approvals WHERE space = $1 AND id = $2 AND state = 'open'";
        let cipher = self.cipher().await?;
        let sealed = self.read_text(self.about(sql, id)?).await?;
        sealed
            .map(|it| cipher.open(&it, &binding("arguments", id)))
            .transpose()
    }

    /// Writes a row's state and content, together with its record in the audit. It fails, and
    /// changes nothing, if the row has changed since it was read.
    pub async fn change_approval<T: Serialize>(
        &self,
        row: &ApprovalRow<T>,
        record: Option<&AuditRow>,
    ) -> Result<(), StoreError> {
        let cipher = self.cipher().await?;
        // A version of NULL fails the whole transaction.
        let sql = "UPDATE approvals SET version = CASE WHEN version = $3 THEN version + 1 END, \
                   state = $4, content = $5, place = CASE WHEN $4 = 'open' THEN place END, \
                   arguments = CASE WHEN $4 = 'open' THEN arguments ELSE '' END \
                   WHERE space = $1 AND id = $2";
        let changing = self
            .about(sql, &row.id)?
            .bind(row.version)
            .bind(row.state.name())
            .bind(&cipher.seal(&row.content, &binding("content", &row.id))?);
        let mut statements = vec![changing];
        statements.extend(
            record
                .into_iter()
                .flat_map(|row| self.audit_statements(&[row])),
        );
        self.run_all(statements).await.map(drop)
    }

    /// Ends a request, so that the next such call makes a new one. Of those who try this with one
    /// version, only one is given true.
    pub async fn close_approval(
        &self,
        id: &str,
        version: i64,
        state: ApprovalState,
    ) -> Result<bool, StoreError> {
        let sql = "UPDATE approvals SET version = version + 1, state = $4, digest = NULL, \
                   place = NULL, arguments = '', expires_at = $6 \
                   WHERE space = $1 AND id = $2 AND version = $3 AND expires_at > $5 RETURNING id";
        let now = now_millis();
        let closing = self.about(sql, id)?.bind(version).bind(state.name());
        Ok(!self
            .run(closing.bind(now).bind(now + LINGER_MILLIS))
            .await?
            .is_empty())
    }

    /// Makes a statement whose first two values are the space and this one.
    fn about(&self, sql: &str, value: &str) -> Result<Statement, StoreError> {
        Ok(Statement::new(sql).bind(self.own_space()?).bind(value))
    }
}

fn binding(column: &str, id: &str) -> String {
    id_of(&["approval", column, id])
}
