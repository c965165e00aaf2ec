//! The accounts at upstreams, and the lease under which one process at a time refreshes each.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError, millis, now_millis};

/// Names one account.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccountKey {
    pub id: String,
    pub upstream: String,
    /// It is empty for the gateway's own account.
    pub caller: String,
}

/// An account as it was read.
pub struct StoredAccount<T> {
    /// Tells one login from the next. A refresh keeps it.
    pub login: i64,
    /// `None` once the issuer has revoked them.
    pub tokens: Option<T>,
    /// Grows with each change to the tokens.
    pub version: i64,
}

/// An account that is connected, and its `login`.
pub type StoredLogin = (AccountKey, i64);

impl Store {
    /// Reads an account. This makes no store where there is none.
    pub async fn account<T: DeserializeOwned>(
        &self,
        key: &AccountKey,
    ) -> Result<Option<StoredAccount<T>>, StoreError> {
        if !self.exists() {
            return Ok(None);
        }
        self.with_pool(async |pool| {
            let row: Option<(i64, String, i64)> =
                sqlx::query_as("SELECT login, tokens, version FROM accounts WHERE id = $1")
                    .bind(&key.id)
                    .fetch_optional(pool)
                    .await?;
            let Some((login, sealed, version)) = row else {
                return Ok(None);
            };
            let tokens = match login {
                0 => None,
                _ => Some(self.cipher(pool).await?.open(&sealed, &key.id)?),
            };
            Ok(Some(StoredAccount {
                login,
                tokens,
                version,
            }))
        })
        .await
    }

    /// Keeps a new login, in place of any before it.
    pub async fn save_login(
        &self,
        key: &AccountKey,
        tokens: &impl Serialize,
        wanted_scopes: &str,
    ) -> Result<(), StoreError> {
        self.with_pool(async |pool| {
            sqlx::query(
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
            .bind(self.cipher(pool).await?.seal(tokens, &key.id)?)
            .bind(wanted_scopes)
            .execute(pool)
            .await?;
            Ok(())
        })
        .await
    }

    /// Takes the right to refresh this version, unless it is old or another process has it.
    pub async fn lease(
        &self,
        key: &AccountKey,
        version: i64,
        length: Duration,
    ) -> Result<bool, StoreError> {
        self.with_pool(async |pool| {
            let now = now_millis();
            let done = sqlx::query(
                "UPDATE accounts SET leased_until = $1 \
                 WHERE id = $2 AND version = $3 AND leased_until < $4",
            )
            .bind(now + millis(length))
            .bind(&key.id)
            .bind(version)
            .bind(now)
            .execute(pool)
            .await?;
            Ok(done.rows_affected() == 1)
        })
        .await
    }

    /// Ends a lease with these tokens, or with none if they were revoked. It changes nothing if
    /// the login has ended meanwhile.
    pub async fn end_lease(
        &self,
        key: &AccountKey,
        login: i64,
        tokens: Option<&impl Serialize>,
    ) -> Result<(), StoreError> {
        self.with_pool(async |pool| {
            let cipher = self.cipher(pool).await?;
            let sealed = tokens.map(|tokens| cipher.seal(tokens, &key.id));
            sqlx::query(
                "UPDATE accounts SET login = $1, tokens = $2, version = version + 1, \
                 leased_until = 0 WHERE id = $3 AND login = $4",
            )
            .bind(if tokens.is_some() { login } else { 0 })
            .bind(sealed.transpose()?.unwrap_or_default())
            .bind(&key.id)
            .bind(login)
            .execute(pool)
            .await?;
            Ok(())
        })
        .await
    }

    /// The scopes that an account's next login asks for, with spaces between them.
    pub async fn wanted_scopes(&self, key: &AccountKey) -> Result<String, StoreError> {
        self.with_pool(async |pool| {
            let query = sqlx::query_scalar("SELECT wanted_scopes FROM accounts WHERE id = $1");
            let scopes: Option<String> = query.bind(&key.id).fetch_optional(pool).await?;
            Ok(scopes.unwrap_or_default())
        })
        .await
    }

    /// Replaces `wanted_scopes`, and returns false if they are no longer as they were read.
    pub async fn replace_wanted_scopes(
        &self,
        key: &AccountKey,
        as_read: &str,
        scopes: &str,
    ) -> Result<bool, StoreError> {
        self.with_pool(async |pool| {
            let done = sqlx::query(
                "UPDATE accounts SET wanted_scopes = $1 WHERE id = $2 AND wanted_scopes = $3",
            )
            .bind(scopes)
            .bind(&key.id)
            .bind(as_read)
            .execute(pool)
            .await?;
            Ok(done.rows_affected() == 1)
        })
        .await
    }

    /// Deletes an account.
    pub async fn forget_account(&self, key: &AccountKey) -> Result<(), StoreError> {
        if !self.exists() {
            return Ok(());
        }
        self.with_pool(async |pool| {
            sqlx::query("DELETE FROM accounts WHERE id = $1")
                .bind(&key.id)
                .execute(pool)
                .await?;
            Ok(())
        })
        .await
    }

    /// Every login, unless they are still the `known` ones. This makes no store.
    pub async fn logins_unless(
        &self,
        known: &HashSet<StoredLogin>,
    ) -> Result<Option<HashSet<StoredLogin>>, StoreError> {
        if !self.exists() {
            return Ok((!known.is_empty()).then(HashSet::new));
        }
        let known_sum: i64 = known.iter().map(|(_, login)| login).sum();
        self.with_pool(async |pool| {
            let sum: i64 =
                sqlx::query_scalar("SELECT CAST(COALESCE(SUM(login), 0) AS BIGINT) FROM accounts")
                    .fetch_one(pool)
                    .await?;
            if sum == known_sum {
                return Ok(None);
            }
            let rows: Vec<(String, String, String, i64)> =
                sqlx::query_as("SELECT id, upstream, caller, login FROM accounts WHERE login <> 0")
                    .fetch_all(pool)
                    .await?;
            let logins = rows.into_iter().map(|(id, upstream, caller, login)| {
                let key = AccountKey {
                    id,
                    upstream,
                    caller,
                };
                (key, login)
            });
            Ok(Some(logins.collect()))
        })
        .await
    }
}
