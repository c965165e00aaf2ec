//! The accounts at upstreams, and the lease under which one process at a time refreshes each.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Row, Statement, Store, StoreError, millis, now_millis};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccountKey {
    pub id: String,
    pub upstream: String,
    /// It is empty for the gateway's own account.
    pub caller: String,
}

pub struct StoredAccount<T> {
    /// Tells one login from the next. A refresh keeps it.
    pub login: i64,
    pub tokens: T,
    /// Grows with each change to the tokens.
    pub version: i64,
}

/// An account that is connected, and its `login`.
pub type StoredLogin = (AccountKey, i64);

impl Store {
    /// Reads an account, unless its tokens were revoked. This never creates the store.
    pub async fn account<T: DeserializeOwned>(
        &self,
        key: &AccountKey,
    ) -> Result<Option<StoredAccount<T>>, StoreError> {
        if !self.exists() {
            return Ok(None);
        }
        let sql = "SELECT login, tokens, version FROM accounts WHERE id = $1 AND login <> 0";
        let Some(row) = self.run(Statement::new(sql).bind(&key.id)).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(StoredAccount {
            login: row.number(0)?,
            tokens: self.cipher().await?.open(&row.text(1)?, &key.id)?,
            version: row.number(2)?,
        }))
    }

    /// Keeps a new login, in place of any before it.
    pub async fn save_login(
        &self,
        key: &AccountKey,
        tokens: &impl Serialize,
        wanted_scopes: &str,
    ) -> Result<(), StoreError> {
        let sealed = self.cipher().await?.seal(tokens, &key.id)?;
        let saving = Statement::new(
            "INSERT INTO accounts \
             (id, upstream, caller, login, tokens, wanted_scopes, version, leased_until) \
             VALUES ($1, $2, $3, $4, $5, $6, 1, 0) ON CONFLICT (id) DO UPDATE SET \
             caller = excluded.caller, login = excluded.login, tokens = excluded.tokens, \
             wanted_scopes = excluded.wanted_scopes, version = accounts.version + 1, \
             leased_until = 0",
        )
        .bind(&key.id)
        .bind(&key.upstream)
        .bind(&key.caller)
        // Millions of these can be summed without an overflow.
        .bind(rand::random_range(1..1_i64 << 40))
        .bind(&sealed)
        .bind(wanted_scopes);
        self.run(saving).await.map(drop)
    }

    /// Tries to lease the right to refresh the tokens. It returns false if `version` is out of
    /// date, or another process has the lease.
    pub async fn lease(
        &self,
        key: &AccountKey,
        version: i64,
        length: Duration,
    ) -> Result<bool, StoreError> {
        let now = now_millis();
        let leasing = Statement::new(
            "UPDATE accounts SET leased_until = $1 \
             WHERE id = $2 AND version = $3 AND leased_until < $4 RETURNING id",
        )
        .bind(now + millis(length))
        .bind(&key.id)
        .bind(version)
        .bind(now);
        Ok(self.read_text(leasing).await?.is_some())
    }

    /// Ends a lease with these tokens, or with none if they were revoked. It changes nothing if
    /// the login has ended meanwhile.
    pub async fn end_lease(
        &self,
        key: &AccountKey,
        login: i64,
        tokens: Option<&impl Serialize>,
    ) -> Result<(), StoreError> {
        let cipher = self.cipher().await?;
        let sealed = tokens.map(|tokens| cipher.seal(tokens, &key.id));
        let ending = Statement::new(
            "UPDATE accounts SET login = $1, tokens = $2, version = version + 1, \
             leased_until = 0 WHERE id = $3 AND login = $4",
        )
        .bind(if tokens.is_some() { login } else { 0 })
        .bind(&sealed.transpose()?.unwrap_or_default())
        .bind(&key.id)
        .bind(login);
        self.run(ending).await.map(drop)
    }

    /// The scopes that an account's next login asks for, with spaces between them.
    pub async fn wanted_scopes(&self, key: &AccountKey) -> Result<String, StoreError> {
        let reading = Statement::new("SELECT wanted_scopes FROM accounts WHERE id = $1");
        let scopes = self.read_text(reading.bind(&key.id)).await?;
        Ok(scopes.unwrap_or_default())
    }

    /// Replaces `wanted_scopes`, and returns false if they are no longer as they were read.
    pub async fn replace_wanted_scopes(
        &self,
        key: &AccountKey,
        as_read: &str,
        scopes: &str,
    ) -> Result<bool, StoreError> {
        let replacing = Statement::new(
            "UPDATE accounts SET wanted_scopes = $1 WHERE id = $2 AND wanted_scopes = $3 \
             RETURNING id",
        )
        .bind(scopes)
        .bind(&key.id)
        .bind(as_read);
        Ok(self.read_text(replacing).await?.is_some())
    }

    pub async fn forget_account(&self, key: &AccountKey) -> Result<(), StoreError> {
        if !self.exists() {
            return Ok(());
        }
        let deleting = Statement::new("DELETE FROM accounts WHERE id = $1").bind(&key.id);
        self.run(deleting).await.map(drop)
    }

    /// Returns every login, or `None` if they equal the `known` ones. This never creates the store.
    pub async fn logins_if_changed(
        &self,
        known: &HashSet<StoredLogin>,
    ) -> Result<Option<HashSet<StoredLogin>>, StoreError> {
        if !self.exists() {
            return Ok((!known.is_empty()).then(HashSet::new));
        }
        let known_sum: i64 = known.iter().map(|(_, login)| login).sum();
        let summing = "SELECT CAST(COALESCE(SUM(login), 0) AS BIGINT) FROM accounts";
        let sum = self.run(Statement::new(summing)).await?.pop();
        if sum.map_or(Ok(0), |row| row.number(0))? == known_sum {
            return Ok(None);
        }
        let listing = "SELECT id, upstream, caller, login FROM accounts WHERE login <> 0";
        let rows = self.run(Statement::new(listing)).await?;
        let logins: Result<_, _> = rows.iter().map(read_login).collect();
        logins.map(Some)
    }
}

fn read_login(row: &Row) -> Result<StoredLogin, StoreError> {
    let key = AccountKey {
        id: row.text(0)?,
        upstream: row.text(1)?,
        caller: row.text(2)?,
    };
    Ok((key, row.number(3)?))
}
