//! Encrypted values that expire, which any replica may need: links, logins under way and clients.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Statement, Store, StoreError, millis, now_millis};

impl Store {
    /// Keeps a value for a while, and deletes those that have expired.
    pub async fn put_note(
        &self,
        id: &str,
        content: &impl Serialize,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let sealed = self.cipher().await?.seal(content, id)?;
        let pruning = Statement::new("DELETE FROM notes WHERE expires_at < $1").bind(now_millis());
        self.run(pruning).await?;
        let putting = Statement::new(
            "INSERT INTO notes (id, content, expires_at) VALUES ($1, $2, $3) ON CONFLICT (id) \
             DO UPDATE SET content = excluded.content, expires_at = excluded.expires_at",
        )
        .bind(id)
        .bind(&sealed)
        .bind(now_millis().saturating_add(millis(lifetime)));
        self.run(putting).await.map(drop)
    }

    /// Reads a value, and shortens its remaining life to at most `lifetime`.
    pub async fn read_note<T: DeserializeOwned>(
        &self,
        id: &str,
        lifetime: Duration,
    ) -> Result<Option<T>, StoreError> {
        let reading = Statement::new(
            "UPDATE notes SET expires_at = CASE WHEN expires_at < $1 THEN expires_at ELSE $1 END \
             WHERE id = $2 AND expires_at >= $3 RETURNING content",
        )
        .bind(now_millis().saturating_add(millis(lifetime)))
        .bind(id)
        .bind(now_millis());
        self.open_note(id, reading).await
    }

    /// Reads a value and deletes it, so that only one reader gets it.
    pub async fn take_note<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, StoreError> {
        let taking = Statement::new(
            "DELETE FROM notes WHERE id = $1 AND expires_at >= $2 RETURNING content",
        )
        .bind(id)
        .bind(now_millis());
        self.open_note(id, taking).await
    }

    /// The cipher is unlocked before the statement runs, so that a wrong secret deletes no note.
    async fn open_note<T: DeserializeOwned>(
        &self,
        id: &str,
        reading: Statement,
    ) -> Result<Option<T>, StoreError> {
        let cipher = self.cipher().await?;
        let sealed = self.read_text(reading).await?;
        sealed.map(|sealed| cipher.open(&sealed, id)).transpose()
    }
}
