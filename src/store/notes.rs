//! Encrypted values that expire, which any replica may need: links, logins under way and clients.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError, millis, now_millis};

impl Store {
    /// Keeps a value for a while, and deletes those that have expired.
    pub async fn put_note(
        &self,
        id: &str,
        content: &impl Serialize,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        self.with_pool(async |pool| {
            let sealed = self.cipher(pool).await?.seal(content, id)?;
            sqlx::query("DELETE FROM notes WHERE expires_at < $1")
                .bind(now_millis())
                .execute(pool)
                .await?;
            sqlx::query(
                "INSERT INTO notes (id, content, expires_at) VALUES ($1, $2, $3) ON CONFLICT (id) \
                 DO UPDATE SET content = excluded.content, expires_at = excluded.expires_at",
            )
            .bind(id)
            .bind(sealed)
            .bind(now_millis().saturating_add(millis(lifetime)))
            .execute(pool)
            .await?;
            Ok(())
        })
        .await
    }

    /// Reads a value.
    pub async fn note<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, StoreError> {
        self.note_for(id, Duration::MAX).await
    }

    /// Reads a value, and has it expire within `lifetime` at the latest.
    pub async fn note_for<T: DeserializeOwned>(
        &self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<T>, StoreError> {
        self.with_pool(async |pool| {
            let sealed: Option<String> = sqlx::query_scalar(
                "UPDATE notes SET expires_at = CASE WHEN expires_at < $1 THEN expires_at ELSE $1 \
                 END WHERE id = $2 AND expires_at >= $3 RETURNING content",
            )
            .bind(now_millis().saturating_add(millis(lifetime)))
            .bind(id)
            .bind(now_millis())
            .fetch_all(pool)
            .await?
            .pop();
            let cipher = self.cipher(pool).await?;
            sealed.map(|sealed| cipher.open(&sealed, id)).transpose()
        })
        .await
    }

    /// Reads a value and deletes it, so that only one reader gets it.
    pub async fn take_note<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, StoreError> {
        self.with_pool(async |pool| {
            let cipher = self.cipher(pool).await?;
            let sealed: Option<String> = sqlx::query_scalar(
                "DELETE FROM notes WHERE id = $1 AND expires_at >= $2 RETURNING content",
            )
            .bind(id)
            .bind(now_millis())
            .fetch_all(pool)
            .await?
            .pop();
            sealed.map(|sealed| cipher.open(&sealed, id)).transpose()
        })
        .await
    }
}
